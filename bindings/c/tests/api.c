/* Calls every function of the header, and checks its results and its refusals. */

#include <complex.h>
#include <ferrokern.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static ferrokern_device *device;

#define EXPECT(holds)                                                                              \
    if (!(holds)) {                                                                                \
        fprintf(stderr, "line %d: %s (last error: %s)\n", __LINE__, #holds, ferrokern_last_error()); \
        exit(EXIT_FAILURE);                                                                        \
    }
#define CALL(function, ...) ferrokern_##function(device, NULL, __VA_ARGS__)
#define OK(function, ...) EXPECT(CALL(function, __VA_ARGS__) == FERROKERN_OK)
#define FAILS(status, words, function, ...) \
    EXPECT(CALL(function, __VA_ARGS__) == FERROKERN_##status && strstr(ferrokern_last_error(), words))
#define VALUES(...) (double[]){__VA_ARGS__}, sizeof (double[]){__VA_ARGS__}
#define SHAPE(...) sizeof (int64_t[]){__VA_ARGS__} / sizeof(int64_t), (int64_t[]){__VA_ARGS__}

static void *uploaded(const void *values, size_t bytes) {
    void *data;
    OK(malloc, bytes, &data);
    OK(upload, data, values, bytes);
    return data;
}

static ferrokern_array array(int rank, const int64_t *shape, const double *values, size_t bytes) {
    return ferrokern_dense(uploaded(values, bytes), FERROKERN_F64, rank, shape);
}

static bool holds(const void *data, const double *expected, size_t bytes) {
    double found[16];
    OK(download, found, data, bytes);
    for (size_t i = 0; i < bytes / sizeof(double); i++)
        if (!(fabs(found[i] - expected[i]) < 1e-12)) return false;
    return true;
}

static void arithmetic(void) {
    ferrokern_array a = array(SHAPE(2, 2), VALUES(1, 2, 3, 4)), out = array(SHAPE(2, 2), VALUES(0, 0, 0, 0));
    ferrokern_array row = array(SHAPE(2), VALUES(0, 0)), turned = a;
    turned.strides[0] = 1, turned.strides[1] = 2;

    const double along_columns[][2] = {{4, 6}, {3, 8}, {1, 2}, {3, 4}, {0, 0}, {1, 1}, {2, 3}, {sqrt(10), sqrt(20)}};
    for (ferrokern_reduction reduction = FERROKERN_SUM; reduction <= FERROKERN_NORM; reduction++) {
        OK(reduce, reduction, &a, 0, &row);
        EXPECT(holds(row.data, along_columns[reduction], sizeof *along_columns));
    }
    const double of_one[] = {-1, 1, 1, exp(1), 0, tanh(1)}, with_four[] = {5, -3, 4, 0.25, 1, 4};
    for (int operation = 0; operation < 6; operation++) {
        OK(unary, operation, &a, &out);
        EXPECT(holds(out.data, VALUES(of_one[operation])));
        OK(binary_scalar, operation, &a, 4, &out);
        EXPECT(holds(out.data, VALUES(with_four[operation])));
    }
    OK(unary, FERROKERN_SIN, &a, &out);
    EXPECT(holds(out.data, VALUES(sin(1))));
    OK(unary, FERROKERN_COS, &a, &out);
    EXPECT(holds(out.data, VALUES(cos(1))));
    OK(dot, &a, &turned, 1, &row);
    EXPECT(holds(row.data, VALUES(7, 22)));
    OK(binary, FERROKERN_SUB, &a, &row, &out);
    OK(axpby, 2, &a, -1, &out, &out);
    EXPECT(holds(out.data, VALUES(8, 24, 10, 26)));
    OK(fill, 1, &out);
    OK(gemm, 2, &a, &turned, 1, &out);
    EXPECT(holds(out.data, VALUES(11, 23, 23, 51)));

    /* An output may overlap its inputs. */
    OK(copy, &turned, &a);
    OK(gemm, 1, &a, &a, 1, &a);
    EXPECT(holds(a.data, VALUES(8, 18, 12, 26)));
}

static void inverses(void) {
    ferrokern_array a = array(SHAPE(2, 2, 2), VALUES(1, 3, 2, 4, 1, 1, 1, 1));
    ferrokern_array x = array(SHAPE(2, 2, 2), VALUES(0, 0, 0, 0, 0, 0, 0, 0));
    ferrokern_member members[2];
    FAILS(FAILED_MEMBER, "member 1", inverse, &a, &x, members);
    EXPECT(members[0].verdict == FERROKERN_GOOD && members[1].verdict == FERROKERN_SINGULAR);
    EXPECT(holds(x.data, VALUES(-2, 1.5, 1, -0.5)));
    FAILS(FAILED_MEMBER, "member 1", newton, NULL, &a, &x, members);
    EXPECT(members[0].steps > 5 && members[1].verdict >= FERROKERN_NOT_CONVERGED);

    a.shape[0] = x.shape[0] = 1;
    OK(newton, &(ferrokern_newton_options){.start = &x, .steps = 2, .fixed_steps = true}, &a, &x, members);
    EXPECT(members[0].steps == 2 && holds(x.data, VALUES(-2, 1.5, 1, -0.5)));

    ferrokern_lu *lu;
    ferrokern_array b = array(SHAPE(1, 2, 1), VALUES(4, 6)), pivots = array(SHAPE(1, 2), VALUES(0, 0));
    ferrokern_array one = array(SHAPE(1), VALUES(0)), other = array(SHAPE(1), VALUES(0));
    OK(lu_create, &a, &lu);
    EXPECT(ferrokern_lu_report(lu, members) == FERROKERN_OK && members[0].reciprocal_condition > 0.01);
    OK(lu_solve, lu, &b, &b);
    EXPECT(holds(b.data, VALUES(1, 1)));
    OK(solve, &a, &b, &b, NULL);
    EXPECT(holds(b.data, VALUES(-0.5, 0.5)));
    OK(lu_factors, lu, &x, &pivots);
    EXPECT(holds(x.data, VALUES(2, 4, 0.5, 1)) && holds(pivots.data, VALUES(2, 2)));
    OK(lu_inverse, lu, &x);
    OK(lu_determinant, lu, &one);
    EXPECT(holds(x.data, VALUES(-2, 1.5, 1, -0.5)) && holds(one.data, VALUES(-2)));
    OK(lu_log_determinant, lu, &one, &other);
    EXPECT(holds(one.data, VALUES(-1)) && holds(other.data, VALUES(log(2))));
    ferrokern_lu_destroy(lu);

    ferrokern_array c = array(SHAPE(1, 2, 1), VALUES(3, 7));
    OK(lu_create_without_condition, &a, &lu);
    OK(lu_solve_transposed, lu, &c, &c);
    EXPECT(holds(c.data, VALUES(1, 1)));
    ferrokern_lu_destroy(lu);
}

static void definite_and_triangular(void) {
    ferrokern_array a = array(SHAPE(2, 2), VALUES(4, NAN, 2, 5)), l = array(SHAPE(2, 2), VALUES(9, 9, 9, 9));
    ferrokern_array b = array(SHAPE(2), VALUES(6, 7)), x = array(SHAPE(2), VALUES(0, 0));
    OK(factor_positive_definite, &a, &l, FERROKERN_CHECK_ONLY);
    OK(solve_positive_definite, &a, &b, &x, NULL);
    EXPECT(holds(l.data, VALUES(2, 0, 1, 2)) && holds(x.data, VALUES(1, 1)));
    OK(solve_triangular, true, false, false, &l, &b, &x, FERROKERN_CHECK_ONLY);
    EXPECT(holds(x.data, VALUES(3, 2)));

    ferrokern_cholesky *cholesky;
    ferrokern_member member;
    ferrokern_array logarithm = array(SHAPE(1), VALUES(0));
    logarithm.rank = 0;
    OK(cholesky_create, &a, &cholesky);
    EXPECT(ferrokern_cholesky_report(cholesky, &member) == FERROKERN_OK);
    OK(cholesky_solve, cholesky, &b, &x);
    OK(cholesky_inverse, cholesky, &a);
    OK(cholesky_log_determinant, cholesky, &logarithm);
    EXPECT(holds(x.data, VALUES(1, 1)) && holds(a.data, VALUES(0.3125, -0.125, -0.125, 0.25)));
    OK(cholesky_factor, cholesky, &a);
    EXPECT(holds(logarithm.data, VALUES(log(16))) && holds(a.data, VALUES(2, 0, 1, 2)));
    ferrokern_cholesky_destroy(cholesky);

    ferrokern_array ones = array(SHAPE(2, 2), VALUES(1, 1, 1, 1));
    OK(cholesky_create, &ones, &cholesky);
    EXPECT(ferrokern_cholesky_report(cholesky, FERROKERN_CHECK_ONLY) == FERROKERN_FAILED_MEMBER);
    EXPECT(ferrokern_cholesky_report(cholesky, &member) == FERROKERN_FAILED_MEMBER);
    EXPECT(member.verdict == FERROKERN_NOT_POSITIVE_DEFINITE && member.steps == 2);
    ferrokern_cholesky_destroy(cholesky);
}

static void decompositions(void) {
    ferrokern_array a = array(SHAPE(2, 2), VALUES(0, 1, 2, 3)), x = array(SHAPE(2), VALUES(1, 5));
    ferrokern_array left = array(SHAPE(2, 2), VALUES(9, 9, 9, 9)), right = array(SHAPE(2, 2), VALUES(9, 9, 9, 9));
    ferrokern_qr *qr;
    OK(qr_create, &a, &qr);
    EXPECT(ferrokern_qr_report(qr, FERROKERN_CHECK_ONLY) == FERROKERN_OK);
    OK(qr_q, qr, &left);
    OK(qr_r, qr, &right);
    OK(qr_apply, qr, true, &x, &x);
    EXPECT(holds(left.data, VALUES(0, -1, -1, 0)) && holds(right.data, VALUES(-2, -3, 0, -1)));
    EXPECT(holds(x.data, VALUES(-5, -1)));
    ferrokern_qr_destroy(qr);

    ferrokern_array diagonal = array(SHAPE(2, 2), VALUES(0, 0, 0, -4));
    ferrokern_member member;
    OK(eigh, &diagonal, &x, &left, FERROKERN_CHECK_ONLY);
    EXPECT(holds(x.data, VALUES(-4, 0)) && holds(left.data, VALUES(0, 1, 1, 0)));
    OK(svd, false, &diagonal, NULL, &x, &right, NULL);
    EXPECT(holds(x.data, VALUES(4, 0)) && holds(right.data, VALUES(0, -1, 1, 0)));
    ferrokern_array b = array(SHAPE(2), VALUES(7, 8));
    OK(least_squares, -1, &diagonal, &b, &x, &member);
    OK(pseudo_inverse, 0.5, &diagonal, &left, NULL);
    EXPECT(holds(x.data, VALUES(0, -2)) && member.steps == 1 && holds(left.data, VALUES(0, 0, 0, -0.25)));

    ferrokern_kronsolver *solver;
    ferrokern_array sign = array(SHAPE(1), VALUES(0)), logarithm = array(SHAPE(1), VALUES(0));
    sign.rank = logarithm.rank = 0;
    OK(kronsolver_create, FERROKERN_SYMMETRIC_KRONECKER_SUM, &diagonal, 1, &solver);
    OK(kronsolver_solve, solver, 2, &b, &x, &member);
    OK(kronsolver_log_determinant, solver, 2, &sign, &logarithm);
    EXPECT(holds(x.data, VALUES(3.5, -4)) && holds(sign.data, VALUES(-1)) && holds(logarithm.data, VALUES(log(4))));
    ferrokern_kronsolver_destroy(solver);
    OK(kronsolver_create, FERROKERN_SYMMETRIC_KRONECKER_PRODUCT, &a, 1, &solver);
    EXPECT(ferrokern_kronsolver_solve(device, NULL, solver, 1, &b, &x, &member) == FERROKERN_FAILED_MEMBER);
    EXPECT(member.verdict == FERROKERN_NOT_SYMMETRIC);
    ferrokern_kronsolver_destroy(solver);
}

static void kronecker_products(void) {
    ferrokern_array factors[] = {array(SHAPE(2, 2), VALUES(0, 1, 1, 0)), array(SHAPE(1, 2), VALUES(1, 1))};
    ferrokern_array x = array(SHAPE(4), VALUES(1, 2, 3, 4)), y = array(SHAPE(2), VALUES(1, 1));
    OK(kronmult, 1, factors, 2, &x, 10, &y);
    EXPECT(holds(y.data, VALUES(17, 13)));

    /* I x diag(10, 100), and then their Kronecker sum. */
    ferrokern_factor_kind kinds[] = {FERROKERN_FACTOR_IDENTITY, FERROKERN_FACTOR_DIAGONAL};
    ferrokern_kronmult_structure structure = {sizeof structure, 2, kinds, (size_t[]){2, 0}, false};
    ferrokern_array diagonal = array(SHAPE(2), VALUES(10, 100)), z = array(SHAPE(4), VALUES(0, 0, 0, 0));
    OK(kronmult_structured, 1, &structure, &diagonal, &x, 0, &z);
    EXPECT(holds(z.data, VALUES(10, 200, 30, 400)));
    structure.is_kronecker_sum = true;
    OK(kronmult_structured, 1, &structure, &diagonal, &x, 0, &z);
    EXPECT(holds(z.data, VALUES(11, 202, 33, 404)));
    kinds[0] = 7;
    FAILS(INVALID_ARGUMENT, "kind of factor", kronmult_structured, 1, &structure, &diagonal, &x, 0, &z);
    structure.size = 0;
    FAILS(INVALID_ARGUMENT, "size 0", kronmult_structured, 1, &structure, &diagonal, &x, 0, &z);

    /* Column-major with a leading dimension of 3: the identity, and [[1, 2], [3, 4]]. */
    const void *eye = uploaded(VALUES(1, 0, NAN, 0, 1)), *a = uploaded(VALUES(1, 3, NAN, 2, 4));
    const double *inputs = uploaded(VALUES(1, 0, 0, 0, 1));
    double *shared = uploaded(VALUES(0, 0, 0, 0, 99)), *own = uploaded(VALUES(1, 1, 1, 1));
    const void *factor_table[] = {eye, a, a, a, a, eye}, *x_table[] = {inputs, inputs + 1, inputs};
    void *y_table[] = {shared, own, shared};
    ferrokern_kronmult_tables tables = {
        .dtype = FERROKERN_F64, .batch = 3, .dimensions = 2, .n = 2, .leading_dimension = 3,
        .factors = factor_table, .x = x_table, .y = y_table,
    };
    ferrokern_kronmult_tables on_device = tables;
    on_device.on_device = true;
    on_device.factors = uploaded(factor_table, sizeof factor_table);
    on_device.x = uploaded(x_table, sizeof x_table);
    on_device.y = uploaded(y_table, sizeof y_table);

    ferrokern_kronmult_plan *plan;
    for (int turn = 0; turn < 2; turn++) {
        OK(kronmult_plan_create, turn ? &on_device : &tables, &plan);
        OK(kronmult_plan_run, plan, turn ? -1.0 : 2.0);
        ferrokern_kronmult_plan_destroy(plan);
    }
    EXPECT(holds(shared, VALUES(2, 3, 3, 0, 99)) && holds(own, VALUES(5, 9, 9, 17)));

    y_table[2] = shared + 1;
    FAILS(INVALID_ARGUMENT, "two outputs overlap", kronmult_plan_create, &tables, &plan);
    y_table[2] = (void *)inputs;
    FAILS(INVALID_ARGUMENT, "overlaps an input", kronmult_plan_create, &tables, &plan);
    y_table[2] = NULL;
    FAILS(INVALID_ARGUMENT, "item 2", kronmult_plan_create, &tables, &plan);
    EXPECT(plan == NULL);
}

static void refusals(void) {
    ferrokern_array a = array(SHAPE(2, 2), VALUES(1, 2, 3, 4)), bad;
#define REFUSED(change, status, words) bad = a, bad.change; FAILS(status, words, fill, 0.5, &bad)
    REFUSED(rank = 9, INVALID_ARGUMENT, "rank 9");
    REFUSED(dtype = 42, INVALID_ARGUMENT, "42");
    REFUSED(dtype = FERROKERN_I32, INVALID_ARGUMENT, "0.5 is not a value of i32");
    REFUSED(shape[0] = -1, INVALID_ARGUMENT, "negative");
    REFUSED(shape[0] = INT64_MAX, INVALID_ARGUMENT, "overflows");
    REFUSED(strides[0] = INT64_MIN, INVALID_ARGUMENT, "overflow");
    REFUSED(strides[0] = 0, INVALID_ARGUMENT, "overlap itself");
    REFUSED(data = NULL, INVALID_ARGUMENT, "null");
    REFUSED(data = (char *)a.data + 1, INVALID_ARGUMENT, "aligned");
    bad = a, bad.dtype = FERROKERN_F32;
    FAILS(UNSUPPORTED, "f64 with f32", binary, FERROKERN_ADD, &a, &bad, &a);
    FAILS(INVALID_ARGUMENT, "`x` is null", copy, NULL, &a);
    FAILS(INVALID_ARGUMENT, "reduction", reduce, -1, &a, 0, &a);
    EXPECT(holds(a.data, VALUES(1, 2, 3, 4)));

    void *data;
    FAILS(OUT_OF_MEMORY, "bytes", malloc, (size_t)1 << 45, &data);
    OK(free, a.data);
    FAILS(INVALID_ARGUMENT, "not a live allocation", free, a.data);
    ferrokern_device *none;
    EXPECT(ferrokern_open("cpu", &none) == FERROKERN_INVALID_ARGUMENT && none == NULL);
    EXPECT(ferrokern_synchronize(NULL, NULL) == FERROKERN_INVALID_ARGUMENT);
}

static void complex_numbers(void) {
    double complex values[] = {1 + 2 * I, 3 * I}, i = I, two = 2;
    ferrokern_array z = ferrokern_dense(uploaded(values, sizeof values), FERROKERN_C128, SHAPE(2));
    ferrokern_array out = ferrokern_dense(uploaded(values, sizeof values), FERROKERN_C128, SHAPE(2));
    ferrokern_array one = ferrokern_dense(out.data, FERROKERN_C128, 0, NULL), real = array(SHAPE(2), VALUES(0, 0));
    OK(vdot, &z, &z, FERROKERN_ALL_AXES, &one);
    EXPECT(holds(one.data, VALUES(14, 0)));
    OK(gemm_complex, &two, false, &z, false, &z, &i, &one);
    EXPECT(holds(one.data, VALUES(-24, 22)));
    OK(fill_complex, &i, &out);
    OK(axpby_complex, &i, &z, &two, &out, &out);
    OK(binary_scalar_complex, FERROKERN_DIV, &out, &i, &out);
    OK(unary, FERROKERN_CONJ, &out, &out);
    EXPECT(holds(out.data, VALUES(3, -2, 2, -3)));
    FAILS(UNSUPPORTED, "complex", copy, &z, &real);
    FAILS(UNSUPPORTED, "complex", fill_complex, &i, &real);
    FAILS(INVALID_ARGUMENT, "`value` is null", fill_complex, NULL, &out);
}

static void polar_factors_and_roots(void) {
    ferrokern_array a = array(SHAPE(2, 2), VALUES(0, 3, 4, 0)), out = array(SHAPE(2, 2), VALUES(1, 9, 1, 1));
    ferrokern_member member;
    OK(gram, 1, &a, 2, &out);
    EXPECT(holds(out.data, VALUES(11, 2, 2, 18)));
    OK(gemm_with_precision, FERROKERN_SPLIT, 3, &a, &a, 0, &out);
    OK(inverse_sqrt, 0, 0, &out, &out, &member);
    EXPECT(holds(out.data, VALUES(1. / 6, 0, 0, 1. / 6)) && member.residual < 1e-14);
    OK(orthogonalize, 0, 0, &a, &out, &member);
    EXPECT(holds(out.data, VALUES(0, 1, 1, 0)) && member.steps > 1);
    OK(newton_schulz, 1, 1, (double[]){1, 1, 0}, 0, &a, &out, NULL);
    EXPECT(holds(out.data, VALUES(0, 0.816, 1.312, 0)));
    FAILS(FAILED_MEMBER, "member 0", inverse_sqrt, 0, 0, &a, &out, FERROKERN_CHECK_ONLY);
    FAILS(INVALID_ARGUMENT, "no precision", gemm_with_precision, 7, 1, &a, &a, 0, &out);
    FAILS(INVALID_ARGUMENT, "`coefficients` is null", newton_schulz, 1, 1, NULL, 0, &a, &out, NULL);
    FAILS(FAILED_MEMBER, "did not converge", newton_schulz, 1, 0, NULL, 1e-9, &a, &out, FERROKERN_CHECK_ONLY);
}

int main(void) {
    EXPECT(ferrokern_open(NULL, &device) == FERROKERN_OK);
    arithmetic();
    inverses();
    definite_and_triangular();
    decompositions();
    kronecker_products();
    complex_numbers();
    polar_factors_and_roots();
    refusals();
    EXPECT(ferrokern_synchronize(device, NULL) == FERROKERN_OK);
    ferrokern_close(device);
    return EXIT_SUCCESS;
}
