// RUN: milliner-opt %s --llvm-read-random-state | FileCheck %s

// CHECK: func.func private @milliner_next_random_state(!llvm.ptr)
// CHECK-LABEL: @draw
// CHECK: call @milliner_next_random_state
// CHECK-NOT: nest.next_random_state
func.func @draw(%state: memref<2xi64>) {
  "nest.next_random_state"(%state) : (memref<2xi64>) -> ()
  return
}
