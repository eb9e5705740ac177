; Linked into every kernel: what cuda_std leaves to its old backend, and Rust's way to address spaces.
target datalayout = "e-p:64:64:64-p3:32:32:32-i1:8:8-i8:8:8-i16:16:16-i32:32:32-i64:64:64-i128:128:128-f32:32:32-f64:64:64-f128:128:128-v16:16:16-v32:32:32-v64:64:64-v128:128:128-n16:32:64-a:8:8"
target triple = "nvptx64-nvidia-cuda"

@shared_memory = external addrspace(3) global [0 x i8], align 1024

define linkonce_odr ptr @ferrokern_shared_pointer(i32 %offset) alwaysinline {
  %shared = getelementptr i8, ptr addrspace(3) @shared_memory, i32 %offset
  %generic = addrspacecast ptr addrspace(3) %shared to ptr
  ret ptr %generic
}

define linkonce_odr ptr @ferrokern_shared_pointer_at(i32 %address) alwaysinline {
  %shared = inttoptr i32 %address to ptr addrspace(3)
  %generic = addrspacecast ptr addrspace(3) %shared to ptr
  ret ptr %generic
}

define linkonce_odr i32 @ferrokern_shared_address(i32 %offset) alwaysinline {
  %start = ptrtoint ptr addrspace(3) @shared_memory to i32
  %address = add i32 %start, %offset
  ret i32 %address
}

define linkonce_odr ptr @ferrokern_global_pointer(i64 %address) alwaysinline {
  %global = inttoptr i64 %address to ptr addrspace(1)
  %generic = addrspacecast ptr addrspace(1) %global to ptr
  ret ptr %generic
}

define linkonce_odr void @__nvvm_block_barrier() alwaysinline convergent {
  call void asm sideeffect "bar.sync 0;", "~{memory}"() convergent
  ret void
}

declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
define linkonce_odr i32 @__nvvm_thread_idx_x() alwaysinline {
  %value = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  ret i32 %value
}

declare i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
define linkonce_odr i32 @__nvvm_block_dim_x() alwaysinline {
  %value = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  ret i32 %value
}

declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
define linkonce_odr i32 @__nvvm_block_idx_x() alwaysinline {
  %value = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  ret i32 %value
}

!nvvmir.version = !{!0}
!0 = !{i32 2, i32 0}
