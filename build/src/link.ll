; Linked into every module: Rust's way to address spaces, and what cuda_std and core leave undefined.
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

define linkonce_odr void @__nvvm_grid_fence() alwaysinline {
  call void asm sideeffect "membar.gl;", "~{memory}"()
  ret void
}

define linkonce_odr void @__nvvm_device_fence() alwaysinline {
  call void asm sideeffect "membar.gl;", "~{memory}"()
  ret void
}

define linkonce_odr void @__nvvm_system_fence() alwaysinline {
  call void asm sideeffect "membar.sys;", "~{memory}"()
  ret void
}

; `core` compares slices of bytes with this.
define linkonce_odr i32 @memcmp(ptr %a, ptr %b, i64 %len) alwaysinline {
start:
  br label %head
head:
  %index = phi i64 [ 0, %start ], [ %next, %body ]
  %is_over = icmp eq i64 %index, %len
  br i1 %is_over, label %end, label %body
body:
  %in_a = getelementptr i8, ptr %a, i64 %index
  %in_b = getelementptr i8, ptr %b, i64 %index
  %of_a = load i8, ptr %in_a
  %of_b = load i8, ptr %in_b
  %left = zext i8 %of_a to i32
  %right = zext i8 %of_b to i32
  %difference = sub i32 %left, %right
  %next = add i64 %index, 1
  %differs = icmp ne i32 %difference, 0
  br i1 %differs, label %end, label %head
end:
  %order = phi i32 [ 0, %head ], [ %difference, %body ]
  ret i32 %order
}

!nvvmir.version = !{!0}
!0 = !{i32 2, i32 0}
