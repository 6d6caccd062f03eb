// RUN: milliner-opt %s --llvm-describe-functions --convert-scf-to-cf --convert-to-llvm --llvm-mark-noalias | FileCheck %s

module attributes {milliner.machine = {cpu = "znver3", features = ["avx2", "sse4a"]}} {
  // An entry is baseline code.
  // CHECK: llvm.func @entry() attributes {{.*}}passthrough = ["nounwind", "no-builtins"]}
  llvm.func @entry() attributes {milliner.interface = {parameters = []}} {
    llvm.return
  }

  // Code uses only the features that an entry checks. The status is shared with other threads.
  // CHECK: llvm.func internal @straight(%arg0: !llvm.ptr {llvm.noalias}, %arg1: !llvm.ptr {llvm.noalias}, %arg2: i64, %arg3: !llvm.ptr)
  // CHECK-SAME: ["target-features", "+avx2"], ["tune-cpu", "znver3"]]
  func.func private @straight(%a: memref<f32>, %status: !llvm.ptr) attributes {milliner.takes_status} {
    return
  }

  // CHECK: llvm.func internal @looping(%arg0: !llvm.ptr, %arg1: !llvm.ptr, {{.*}}"noinline"
  func.func private @looping(%a: memref<f32>, %n: index, %status: !llvm.ptr)
      attributes {milliner.takes_status, milliner.overlapping} {
    scf.for %i = %n to %n step %n {
      func.call @kept_apart() {no_inline} : () -> ()
    }
    return
  }

  // CHECK: llvm.func internal @kept_apart() {{.*}}"noinline"
  func.func private @kept_apart() {
    return
  }
}
