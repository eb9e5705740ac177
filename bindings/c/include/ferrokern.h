/* Ferrokern's C interface. docs/c.md is its manual.
 * Generated from bindings/c/src by `FERROKERN_BLESS=1 cargo test -p ferrokern-c`. */

#ifndef FERROKERN_H
#define FERROKERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The values of a `ferrokern_reduction`.

// The sum.
#define FERROKERN_SUM 0
// The product.
#define FERROKERN_PRODUCT 1
// The least element.
#define FERROKERN_MIN 2
// The greatest element.
#define FERROKERN_MAX 3
// The index of the first least element.
#define FERROKERN_ARGMIN 4
// The index of the first greatest element.
#define FERROKERN_ARGMAX 5
// The mean.
#define FERROKERN_MEAN 6
// The 2-norm.
#define FERROKERN_NORM 7

// The values of a `ferrokern_unary_operation`.

// The negative. The least integer stays as it is.
#define FERROKERN_NEG 0
// The absolute value. The least integer stays as it is.
#define FERROKERN_ABS 1
// The square root of floats, correctly rounded.
#define FERROKERN_SQRT 2
// The exponential of floats and complex numbers.
#define FERROKERN_EXP 3
// The natural logarithm of floats.
#define FERROKERN_LOG 4
// The hyperbolic tangent of floats.
#define FERROKERN_TANH 5
// The sine of floats, in radians.
#define FERROKERN_SIN 6
// The cosine of floats, in radians.
#define FERROKERN_COS 7
// The complex conjugate. A real number stays as it is.
#define FERROKERN_CONJ 8

// The values of a `ferrokern_binary_operation`.

// a + b.
#define FERROKERN_ADD 0
// a - b.
#define FERROKERN_SUB 1
// a * b.
#define FERROKERN_MUL 2
// a / b. Integers round down and give 0 for b = 0, like NumPy's floor_divide.
#define FERROKERN_DIV 3
// The lesser, or NaN if either is NaN. -0 is below +0.
#define FERROKERN_MINIMUM 4
// The greater, or NaN if either is NaN. -0 is below +0.
#define FERROKERN_MAXIMUM 5

// The most axes that an array has.
#define FERROKERN_MAX_RANK 8

// The `axis` that stands for all elements.
#define FERROKERN_ALL_AXES -1

// Cholesky's factors of a batch. They can be used from any stream of their device.
typedef struct ferrokern_cholesky ferrokern_cholesky;

// A GPU or the simulator. Any number of threads may use one at once.
typedef struct ferrokern_device ferrokern_device;

// A batch whose tables have been checked and sorted. It can be run from any stream of its device.
typedef struct ferrokern_kronmult_plan ferrokern_kronmult_plan;

// The decompositions of the factors of K. They can be used from any stream of their device.
typedef struct ferrokern_kronsolver ferrokern_kronsolver;

// The LU factors of a batch. They can be used from any stream of their device.
typedef struct ferrokern_lu ferrokern_lu;

// The QR factors of a batch. They can be used from any stream of their device.
typedef struct ferrokern_qr ferrokern_qr;

// An element type.
typedef int ferrokern_dtype;

// An array on a device. Leading axes are the batch.
typedef struct {
  // The device address of the first element.
  void *data;
  // The type of the elements.
  ferrokern_dtype dtype;
  // How many axes there are.
  int rank;
  // The length of each axis.
  int64_t shape[FERROKERN_MAX_RANK];
  // The distance between neighbours along each axis, in elements. It may be negative, or zero in an input.
  int64_t strides[FERROKERN_MAX_RANK];
} ferrokern_array;

// `FERROKERN_OK`, or why a call failed.
typedef int ferrokern_status;

// A `cudaStream_t` or `CUstream`. Null is CUDA's default stream.
typedef void *ferrokern_stream;

// An operation on two numbers.
typedef int ferrokern_binary_operation;

// A complex scalar on the host: two `double`s, as in a `double _Complex`. It goes only with complex arrays.
typedef const void *ferrokern_complex;

// What is known of a factor besides its values.
typedef int ferrokern_factor_kind;

// How arrays make up a Kronecker operator.
typedef struct {
  // `sizeof(ferrokern_kronmult_structure)`, so that later releases can add to it.
  size_t size;
  // The number of factors, identities included.
  size_t count;
  // The kind of each, or null if all are dense.
  const ferrokern_factor_kind *kinds;
  // The order of each. Only those of identities are read, and without any it may be null.
  const size_t *orders;
  // Whether the operator is the Kronecker sum of the factors, which must be square, and not their product.
  bool is_kronecker_sum;
} ferrokern_kronmult_structure;

// A reduction of one array.
typedef int ferrokern_reduction;

// An operation on one number.
typedef int ferrokern_unary_operation;

// How a product of `FERROKERN_F32` is computed. It has no bearing on other types.
typedef int ferrokern_precision;

// What became of a member of a batch.
typedef int ferrokern_verdict;

// The report on a member of a batch. A field that a call does not measure is NaN, or 0 steps.
typedef struct {
  // Whether its result can be used.
  ferrokern_verdict verdict;
  // Newton's steps. For Cholesky's factor or a triangle, the order of the first leading minor that fails. For least
  // squares, the rank.
  uint32_t steps;
  // The Frobenius norm of the residual, such as I - A * X, after an iteration.
  double residual;
  // The reciprocal of its condition number in the infinity norm, after an elimination. After Cholesky's, an upper bound on it.
  double reciprocal_condition;
} ferrokern_member;

// How Newton's iteration starts and stops. All zeros are the defaults.
typedef struct {
  // The start, which is broadcast over the batch. Null takes the cold start.
  const ferrokern_array *start;
  // The residual to reach. 0 goes to the rounding floor.
  double tolerance;
  // The most steps. 0 means 128, unless they are fixed.
  uint32_t steps;
  // Whether every member takes exactly `steps`, instead of stopping by itself.
  bool fixed_steps;
  // Whether members that do not converge get the direct inverse. The call then waits.
  bool fall_back;
} ferrokern_newton_options;

// A batch of Kronecker products as sparse-grid codes hold it: each item reaches its operands by pointer.
typedef struct {
  // `FERROKERN_F64`, `FERROKERN_F32` or a complex type.
  ferrokern_dtype dtype;
  // Whether the three tables themselves lie on the device. What they point at always does.
  bool on_device;
  // The number of items.
  size_t batch;
  // The number of factors of an item.
  size_t dimensions;
  // The order of each factor.
  size_t n;
  // The leading dimension of each factor, which is column-major.
  size_t leading_dimension;
  // Factor i of item k is `factors[k * dimensions + i]`. The last acts on the fastest index.
  const void *const *factors;
  // Each item's input, of n to the power of `dimensions` elements.
  const void *const *x;
  // Each item's output. Any number of items may have the same.
  void *const *y;
} ferrokern_kronmult_tables;

// What the matrix K of such a system is.
typedef int ferrokern_kronecker_system;

// The call succeeded.
#define FERROKERN_OK 0

// A pointer, shape, index or option does not fit the operation.
#define FERROKERN_INVALID_ARGUMENT 1

// The operation has no kernel for these types.
#define FERROKERN_UNSUPPORTED 2

// A member of a batch is singular or did not converge. The others are written whole.
#define FERROKERN_FAILED_MEMBER 3

// There is no driver or no card, or either is too old.
#define FERROKERN_NO_DEVICE 4

// The device or the host has too little free memory.
#define FERROKERN_OUT_OF_MEMORY 5

// The device failed.
#define FERROKERN_DEVICE_ERROR 6

// A bug in Ferrokern.
#define FERROKERN_INTERNAL_ERROR 7

// `double`.
#define FERROKERN_F64 0

// `float`.
#define FERROKERN_F32 1

// IEEE half precision.
#define FERROKERN_F16 2

// bfloat16.
#define FERROKERN_BF16 3

// `int64_t`.
#define FERROKERN_I64 4

// `int32_t`.
#define FERROKERN_I32 5

// `int8_t`.
#define FERROKERN_I8 6

// `uint8_t`.
#define FERROKERN_U8 7

// `float _Complex`.
#define FERROKERN_C64 8

// `double _Complex`, aligned to 16 bytes.
#define FERROKERN_C128 9

// With products in `float`, or wider.
#define FERROKERN_PLAIN 0

// From a few products of 16-bit floats where that is faster, with the same bound on the error of each element.
#define FERROKERN_SPLIT 1

// Its array holds matrices.
#define FERROKERN_FACTOR_DENSE 0

// Its array holds diagonals: `[n]` in place of `[n, n]`.
#define FERROKERN_FACTOR_DIAGONAL 1

// It is the identity, which takes no array and no arithmetic.
#define FERROKERN_FACTOR_IDENTITY 2

// The product of any square factors. It takes no shift but zero.
#define FERROKERN_KRONECKER_PRODUCT 0

// The product of symmetric factors.
#define FERROKERN_SYMMETRIC_KRONECKER_PRODUCT 1

// The Kronecker sum of symmetric factors.
#define FERROKERN_SYMMETRIC_KRONECKER_SUM 2

// It is regular, or it converged.
#define FERROKERN_GOOD 0

// It is singular to working precision. Its result is written as computed.
#define FERROKERN_NEARLY_SINGULAR 1

// It is singular. Its result is NaN.
#define FERROKERN_SINGULAR 2

// It holds a NaN or an infinity, or overflows.
#define FERROKERN_NOT_FINITE 3

// Newton's steps ran out or stalled, or the iteration for its eigenvalues or singular values reached its limit.
#define FERROKERN_NOT_CONVERGED 4

// Newton's iteration diverged.
#define FERROKERN_DIVERGED 5

// Element growth in its elimination has spoilt its result, which is written as computed.
#define FERROKERN_UNSTABLE 6

// It is not positive definite, or not finite. Its result is NaN.
#define FERROKERN_NOT_POSITIVE_DEFINITE 7

// A factor that was taken as symmetric is not, or is not finite. Its result is NaN.
#define FERROKERN_NOT_SYMMETRIC 8

// In place of room for reports: wait and tell whether all members are good, which is far quicker for a large batch.
#define FERROKERN_CHECK_ONLY (ferrokern_member*)1

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// What went wrong in this thread's last call that failed. The text lives until the next one fails.
const char *ferrokern_last_error(void);

// Describes a dense row-major array. If `rank` or `shape` is bad, calls refuse the result.
ferrokern_array ferrokern_dense(void *data, ferrokern_dtype dtype, int rank, const int64_t *shape);

// Like `ferrokern_dot`, with `x` conjugated.
ferrokern_status ferrokern_vdot(const ferrokern_device *device,
                                ferrokern_stream stream,
                                const ferrokern_array *x,
                                const ferrokern_array *y,
                                int axis,
                                const ferrokern_array *out);

// Like `ferrokern_binary_scalar`.
ferrokern_status ferrokern_binary_scalar_complex(const ferrokern_device *device,
                                                 ferrokern_stream stream,
                                                 ferrokern_binary_operation operation,
                                                 const ferrokern_array *a,
                                                 ferrokern_complex b,
                                                 const ferrokern_array *out);

// Like `ferrokern_axpby`.
ferrokern_status ferrokern_axpby_complex(const ferrokern_device *device,
                                         ferrokern_stream stream,
                                         ferrokern_complex a,
                                         const ferrokern_array *x,
                                         ferrokern_complex b,
                                         const ferrokern_array *y,
                                         const ferrokern_array *out);

// Like `ferrokern_fill`.
ferrokern_status ferrokern_fill_complex(const ferrokern_device *device,
                                        ferrokern_stream stream,
                                        ferrokern_complex value,
                                        const ferrokern_array *out);

// Like `ferrokern_gemm`. A or B may count as its conjugate, at no cost.
ferrokern_status ferrokern_gemm_complex(const ferrokern_device *device,
                                        ferrokern_stream stream,
                                        ferrokern_complex alpha,
                                        bool conjugates_a,
                                        const ferrokern_array *a,
                                        bool conjugates_b,
                                        const ferrokern_array *b,
                                        ferrokern_complex beta,
                                        const ferrokern_array *c);

// Like `ferrokern_kronmult_structured`.
ferrokern_status ferrokern_kronmult_complex(const ferrokern_device *device,
                                            ferrokern_stream stream,
                                            ferrokern_complex alpha,
                                            const ferrokern_kronmult_structure *structure,
                                            const ferrokern_array *factors,
                                            const ferrokern_array *x,
                                            ferrokern_complex beta,
                                            const ferrokern_array *y);

// Opens "auto", "gpu", "gpu:N" or "sim". If `choice` is null, FERROKERN_DEVICE says which.
ferrokern_status ferrokern_open(const char *choice, ferrokern_device **device);

// Closes the device, and frees what `ferrokern_malloc` gave out. Its work on every stream must be over.
void ferrokern_close(ferrokern_device *device);

// The card's name, or "simulator". It lives as long as the device.
const char *ferrokern_device_name(const ferrokern_device *device);

// Waits for the stream, and reports a failure of its work.
ferrokern_status ferrokern_synchronize(const ferrokern_device *device, ferrokern_stream stream);

// Allocates device memory in the order of the stream, like `cudaMallocAsync`. No bytes give null.
ferrokern_status ferrokern_malloc(const ferrokern_device *device,
                                  ferrokern_stream stream,
                                  size_t bytes,
                                  void **data);

// Frees memory from `ferrokern_malloc`, after the work that is queued on the stream. Null is ignored.
ferrokern_status ferrokern_free(const ferrokern_device *device,
                                ferrokern_stream stream,
                                void *data);

// Copies from the host to the device, after the stream's work, and waits for the copy.
ferrokern_status ferrokern_upload(const ferrokern_device *device,
                                  ferrokern_stream stream,
                                  void *to,
                                  const void *from,
                                  size_t bytes);

// Copies from the device to the host, after the stream's work, and waits for the copy.
ferrokern_status ferrokern_download(const ferrokern_device *device,
                                    ferrokern_stream stream,
                                    void *to,
                                    const void *from,
                                    size_t bytes);

// Reduces `x` along one axis, or all, into `out`, which has its shape without those.
ferrokern_status ferrokern_reduce(const ferrokern_device *device,
                                  ferrokern_stream stream,
                                  ferrokern_reduction reduction,
                                  const ferrokern_array *x,
                                  int axis,
                                  const ferrokern_array *out);

// Sums the products of `x` and `y`, broadcast together, along one axis or all.
ferrokern_status ferrokern_dot(const ferrokern_device *device,
                               ferrokern_stream stream,
                               const ferrokern_array *x,
                               const ferrokern_array *y,
                               int axis,
                               const ferrokern_array *out);

// out = f(x).
ferrokern_status ferrokern_unary(const ferrokern_device *device,
                                 ferrokern_stream stream,
                                 ferrokern_unary_operation operation,
                                 const ferrokern_array *x,
                                 const ferrokern_array *out);

// out = f(a, b), with both broadcast to the shape of `out`.
ferrokern_status ferrokern_binary(const ferrokern_device *device,
                                  ferrokern_stream stream,
                                  ferrokern_binary_operation operation,
                                  const ferrokern_array *a,
                                  const ferrokern_array *b,
                                  const ferrokern_array *out);

// out = f(a, b), with the same b everywhere.
ferrokern_status ferrokern_binary_scalar(const ferrokern_device *device,
                                         ferrokern_stream stream,
                                         ferrokern_binary_operation operation,
                                         const ferrokern_array *a,
                                         double b,
                                         const ferrokern_array *out);

// out = a * x + b * y. If b = 0, y is not read.
ferrokern_status ferrokern_axpby(const ferrokern_device *device,
                                 ferrokern_stream stream,
                                 double a,
                                 const ferrokern_array *x,
                                 double b,
                                 const ferrokern_array *y,
                                 const ferrokern_array *out);

// Sets every element of `out`.
ferrokern_status ferrokern_fill(const ferrokern_device *device,
                                ferrokern_stream stream,
                                double value,
                                const ferrokern_array *out);

// Copies `x`, broadcast to the shape of `out` and converted to its type.
ferrokern_status ferrokern_copy(const ferrokern_device *device,
                                ferrokern_stream stream,
                                const ferrokern_array *x,
                                const ferrokern_array *out);

// C = alpha * A * B + beta * C, with the shapes of NumPy's `matmul`. Swap strides to transpose.
ferrokern_status ferrokern_gemm(const ferrokern_device *device,
                                ferrokern_stream stream,
                                double alpha,
                                const ferrokern_array *a,
                                const ferrokern_array *b,
                                double beta,
                                const ferrokern_array *c);

// Like `ferrokern_gemm`.
ferrokern_status ferrokern_gemm_with_precision(const ferrokern_device *device,
                                               ferrokern_stream stream,
                                               ferrokern_precision precision,
                                               double alpha,
                                               const ferrokern_array *a,
                                               const ferrokern_array *b,
                                               double beta,
                                               const ferrokern_array *c);

// Writes the L of A = L * transpose(L), with zeros above its diagonal, from the lower triangle of each matrix.
// `members` is as for `ferrokern_inverse`.
ferrokern_status ferrokern_factor_positive_definite(const ferrokern_device *device,
                                                    ferrokern_stream stream,
                                                    const ferrokern_array *a,
                                                    const ferrokern_array *l,
                                                    ferrokern_member *members);

// `ferrokern_solve` for a symmetric positive definite A, from its lower triangle.
ferrokern_status ferrokern_solve_positive_definite(const ferrokern_device *device,
                                                   ferrokern_stream stream,
                                                   const ferrokern_array *a,
                                                   const ferrokern_array *b,
                                                   const ferrokern_array *x,
                                                   ferrokern_member *members);

// Queues the factorisation of each matrix of `a`, from its lower triangle.
ferrokern_status ferrokern_cholesky_create(const ferrokern_device *device,
                                           ferrokern_stream stream,
                                           const ferrokern_array *a,
                                           ferrokern_cholesky **cholesky);

// Frees the factors, once their work is over.
void ferrokern_cholesky_destroy(ferrokern_cholesky *cholesky);

// Waits for the factors, and reports on each member as `ferrokern_inverse` does.
ferrokern_status ferrokern_cholesky_report(const ferrokern_cholesky *cholesky,
                                           ferrokern_member *members);

// Solves A * X = B from the factors.
ferrokern_status ferrokern_cholesky_solve(const ferrokern_device *device,
                                          ferrokern_stream stream,
                                          const ferrokern_cholesky *cholesky,
                                          const ferrokern_array *b,
                                          const ferrokern_array *x);

// The inverse of each member.
ferrokern_status ferrokern_cholesky_inverse(const ferrokern_device *device,
                                            ferrokern_stream stream,
                                            const ferrokern_cholesky *cholesky,
                                            const ferrokern_array *x);

// The logarithms of the determinants, in an array of the batch's shape.
ferrokern_status ferrokern_cholesky_log_determinant(const ferrokern_device *device,
                                                    ferrokern_stream stream,
                                                    const ferrokern_cholesky *cholesky,
                                                    const ferrokern_array *out);

// Copies out L.
ferrokern_status ferrokern_cholesky_factor(const ferrokern_device *device,
                                           ferrokern_stream stream,
                                           const ferrokern_cholesky *cholesky,
                                           const ferrokern_array *l);

// Inverts each matrix of `a` into `x`.
//
// If `members` is not null, it is room on the host for a report on each matrix. The call then waits, and
// returns `FERROKERN_FAILED_MEMBER` unless all are good. If it is null, the call is only queued. If it is
// `FERROKERN_CHECK_ONLY`, the call waits and returns the same, but writes no report.
ferrokern_status ferrokern_inverse(const ferrokern_device *device,
                                   ferrokern_stream stream,
                                   const ferrokern_array *a,
                                   const ferrokern_array *x,
                                   ferrokern_member *members);

// Solves A * X = B, with the shapes of NumPy's `linalg.solve`. `members` is as for `ferrokern_inverse`.
ferrokern_status ferrokern_solve(const ferrokern_device *device,
                                 ferrokern_stream stream,
                                 const ferrokern_array *a,
                                 const ferrokern_array *b,
                                 const ferrokern_array *x,
                                 ferrokern_member *members);

// Solves A * X = B for a triangular A, of which only the lower or the upper half has any bearing. If it `is_adjoint`,
// the system is that of A's conjugate transpose. `members` is as for `ferrokern_inverse`.
ferrokern_status ferrokern_solve_triangular(const ferrokern_device *device,
                                            ferrokern_stream stream,
                                            bool is_lower,
                                            bool has_unit_diagonal,
                                            bool is_adjoint,
                                            const ferrokern_array *a,
                                            const ferrokern_array *b,
                                            const ferrokern_array *x,
                                            ferrokern_member *members);

// Inverts by Newton's iteration. `options` may be null, and `members` is as for `ferrokern_inverse`.
ferrokern_status ferrokern_newton(const ferrokern_device *device,
                                  ferrokern_stream stream,
                                  const ferrokern_newton_options *options,
                                  const ferrokern_array *a,
                                  const ferrokern_array *x,
                                  ferrokern_member *members);

// Queues the factorisation of each matrix of `a`.
ferrokern_status ferrokern_lu_create(const ferrokern_device *device,
                                     ferrokern_stream stream,
                                     const ferrokern_array *a,
                                     ferrokern_lu **lu);

// The same factors with less work. The conditions in their report are only upper bounds.
ferrokern_status ferrokern_lu_create_without_condition(const ferrokern_device *device,
                                                       ferrokern_stream stream,
                                                       const ferrokern_array *a,
                                                       ferrokern_lu **lu);

// Frees the factors, once their work is over.
void ferrokern_lu_destroy(ferrokern_lu *lu);

// Waits for the factors, and reports on each member as `ferrokern_inverse` does.
ferrokern_status ferrokern_lu_report(const ferrokern_lu *lu, ferrokern_member *members);

// Solves A * X = B from the factors.
ferrokern_status ferrokern_lu_solve(const ferrokern_device *device,
                                    ferrokern_stream stream,
                                    const ferrokern_lu *lu,
                                    const ferrokern_array *b,
                                    const ferrokern_array *x);

// Solves transpose(A) * X = B from the factors.
ferrokern_status ferrokern_lu_solve_transposed(const ferrokern_device *device,
                                               ferrokern_stream stream,
                                               const ferrokern_lu *lu,
                                               const ferrokern_array *b,
                                               const ferrokern_array *x);

// The same for the conjugate transpose.
ferrokern_status ferrokern_lu_solve_adjoint(const ferrokern_device *device,
                                            ferrokern_stream stream,
                                            const ferrokern_lu *lu,
                                            const ferrokern_array *b,
                                            const ferrokern_array *x);

// The inverse of each member.
ferrokern_status ferrokern_lu_inverse(const ferrokern_device *device,
                                      ferrokern_stream stream,
                                      const ferrokern_lu *lu,
                                      const ferrokern_array *x);

// The determinants, in an array of the batch's shape.
ferrokern_status ferrokern_lu_determinant(const ferrokern_device *device,
                                          ferrokern_stream stream,
                                          const ferrokern_lu *lu,
                                          const ferrokern_array *out);

// The signs of the determinants, and the logarithms of their magnitudes.
ferrokern_status ferrokern_lu_log_determinant(const ferrokern_device *device,
                                              ferrokern_stream stream,
                                              const ferrokern_lu *lu,
                                              const ferrokern_array *sign,
                                              const ferrokern_array *logarithm);

// Copies out the factors and the pivots, as LAPACK's `getrf` gives them.
ferrokern_status ferrokern_lu_factors(const ferrokern_device *device,
                                      ferrokern_stream stream,
                                      const ferrokern_lu *lu,
                                      const ferrokern_array *factors,
                                      const ferrokern_array *pivots);

// y = beta * y + alpha * (A1 x ... x Ad) * x, for `count` factors.
//
// A factor is `[batch.., m, n]` and x is `[batch.., N]`, and their batches are broadcast together. y is
// `[batch.., M]`, or `[M]` for the sum of all items.
ferrokern_status ferrokern_kronmult(const ferrokern_device *device,
                                    ferrokern_stream stream,
                                    double alpha,
                                    const ferrokern_array *factors,
                                    size_t count,
                                    const ferrokern_array *x,
                                    double beta,
                                    const ferrokern_array *y);

// The same with identities or diagonal factors, or for a Kronecker sum. `factors` has an array for each
// factor that is no identity.
ferrokern_status ferrokern_kronmult_structured(const ferrokern_device *device,
                                               ferrokern_stream stream,
                                               double alpha,
                                               const ferrokern_kronmult_structure *structure,
                                               const ferrokern_array *factors,
                                               const ferrokern_array *x,
                                               double beta,
                                               const ferrokern_array *y);

// Reads the tables, after the work that is queued on the stream. They may be freed afterwards, but what
// they point at must stay while the plan is run.
ferrokern_status ferrokern_kronmult_plan_create(const ferrokern_device *device,
                                                ferrokern_stream stream,
                                                const ferrokern_kronmult_tables *tables,
                                                ferrokern_kronmult_plan **plan);

// Queues `y[k] += alpha * (A1 x ... x Ad) * x[k]` for every item k. No x is written.
ferrokern_status ferrokern_kronmult_plan_run(const ferrokern_device *device,
                                             ferrokern_stream stream,
                                             const ferrokern_kronmult_plan *plan,
                                             double alpha);

// Frees the plan, once its work is over.
void ferrokern_kronmult_plan_destroy(ferrokern_kronmult_plan *plan);

// Queues the decomposition of `count` factors, whose shapes are as for `ferrokern_kronmult`.
ferrokern_status ferrokern_kronsolver_create(const ferrokern_device *device,
                                             ferrokern_stream stream,
                                             ferrokern_kronecker_system system,
                                             const ferrokern_array *factors,
                                             size_t count,
                                             ferrokern_kronsolver **solver);

// Frees the decompositions, once their work is over.
void ferrokern_kronsolver_destroy(ferrokern_kronsolver *solver);

// Solves (K + shift * I) * y = x for each vector of `x`. `members` is as for `ferrokern_inverse`, for the factors' batch.
ferrokern_status ferrokern_kronsolver_solve(const ferrokern_device *device,
                                            ferrokern_stream stream,
                                            const ferrokern_kronsolver *solver,
                                            double shift,
                                            const ferrokern_array *x,
                                            const ferrokern_array *y,
                                            ferrokern_member *members);

// The signs of the determinants of K + shift * I, and the logarithms of their magnitudes.
ferrokern_status ferrokern_kronsolver_log_determinant(const ferrokern_device *device,
                                                      ferrokern_stream stream,
                                                      const ferrokern_kronsolver *solver,
                                                      double shift,
                                                      const ferrokern_array *sign,
                                                      const ferrokern_array *logarithm);

// Queues the factorisation A = Q * R of each m by n matrix of `a`.
ferrokern_status ferrokern_qr_create(const ferrokern_device *device,
                                     ferrokern_stream stream,
                                     const ferrokern_array *a,
                                     ferrokern_qr **qr);

// Frees the factors, once their work is over.
void ferrokern_qr_destroy(ferrokern_qr *qr);

// Waits for the factors, and reports on each member as `ferrokern_inverse` does.
ferrokern_status ferrokern_qr_report(const ferrokern_qr *qr, ferrokern_member *members);

// Writes as many of Q's first columns as `q` has, which may be all m.
ferrokern_status ferrokern_qr_q(const ferrokern_device *device,
                                ferrokern_stream stream,
                                const ferrokern_qr *qr,
                                const ferrokern_array *q);

// Writes R, into matrices of min(m, n) rows or of all m.
ferrokern_status ferrokern_qr_r(const ferrokern_device *device,
                                ferrokern_stream stream,
                                const ferrokern_qr *qr,
                                const ferrokern_array *r);

// X = Q * B, for the whole m by m Q or, if it `is_adjoint`, for its conjugate transpose.
ferrokern_status ferrokern_qr_apply(const ferrokern_device *device,
                                    ferrokern_stream stream,
                                    const ferrokern_qr *qr,
                                    bool is_adjoint,
                                    const ferrokern_array *b,
                                    const ferrokern_array *x);

// The ascending eigenvalues of each symmetric matrix, from its lower triangle. Unless `vectors` is null, it gets the
// eigenvectors as columns.
ferrokern_status ferrokern_eigh(const ferrokern_device *device,
                                ferrokern_stream stream,
                                const ferrokern_array *a,
                                const ferrokern_array *values,
                                const ferrokern_array *vectors,
                                ferrokern_member *members);

// A = U * diag(values) * VT for each m by n matrix, with min(m, n) descending values. `u` and `vt` have that many
// vectors, or are square if the decomposition `is_complete`. Either may be null.
ferrokern_status ferrokern_svd(const ferrokern_device *device,
                               ferrokern_stream stream,
                               bool is_complete,
                               const ferrokern_array *a,
                               const ferrokern_array *u,
                               const ferrokern_array *values,
                               const ferrokern_array *vt,
                               ferrokern_member *members);

// The X of least norm that brings A * X nearest to B. Singular values up to `cutoff` times the greatest count as zero,
// and a negative one stands for max(m, n) times the type's epsilon. Each system is a member, whose `steps` are its rank.
ferrokern_status ferrokern_least_squares(const ferrokern_device *device,
                                         ferrokern_stream stream,
                                         double cutoff,
                                         const ferrokern_array *a,
                                         const ferrokern_array *b,
                                         const ferrokern_array *x,
                                         ferrokern_member *members);

// The same with the identity for B.
ferrokern_status ferrokern_pseudo_inverse(const ferrokern_device *device,
                                          ferrokern_stream stream,
                                          double cutoff,
                                          const ferrokern_array *a,
                                          const ferrokern_array *x,
                                          ferrokern_member *members);

// C = alpha * A * transpose(A) + beta * C, in any real float type. It computes the lower triangle, and writes both.
ferrokern_status ferrokern_gram(const ferrokern_device *device,
                                ferrokern_stream stream,
                                double alpha,
                                const ferrokern_array *a,
                                double beta,
                                const ferrokern_array *c);

// The polar factor of each matrix, in `double` or `float`. A `tolerance` of 0 goes to the rounding floor, and 0
// `max_steps` means 128. `members` is as for `ferrokern_inverse`.
ferrokern_status ferrokern_orthogonalize(const ferrokern_device *device,
                                         ferrokern_stream stream,
                                         double tolerance,
                                         uint32_t max_steps,
                                         const ferrokern_array *x,
                                         const ferrokern_array *out,
                                         ferrokern_member *members);

// The same for the inverse square root of each positive definite matrix, from its lower triangle.
ferrokern_status ferrokern_inverse_sqrt(const ferrokern_device *device,
                                        ferrokern_stream stream,
                                        double tolerance,
                                        uint32_t max_steps,
                                        const ferrokern_array *a,
                                        const ferrokern_array *z,
                                        ferrokern_member *members);

// Exactly so many steps toward the polar factor, in any real float type. `coefficients` holds the a, b and c of each of
// the first `count`, and the last are repeated. With a `count` of 0 they are Muon's. Unless `members` is null, the result is
// measured and reported on, as by `ferrokern_orthogonalize`.
ferrokern_status ferrokern_newton_schulz(const ferrokern_device *device,
                                         ferrokern_stream stream,
                                         uint32_t steps,
                                         size_t count,
                                         const double *coefficients,
                                         double tolerance,
                                         const ferrokern_array *x,
                                         const ferrokern_array *out,
                                         ferrokern_member *members);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FERROKERN_H */
