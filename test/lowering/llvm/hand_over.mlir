// RUN: milliner-opt %s --llvm-hand-over | FileCheck %s

// CHECK-LABEL: @f(
// CHECK: memref.dim %arg0
// CHECK: %[[BYTES:.*]] = arith.muli %{{.*}}, %c4_i64
// CHECK: %[[GRANTED:.*]] = call @milliner_hand_over(%{{.*}}, %{{.*}}, %[[BYTES]])
// CHECK: %[[HOLDS:.*]] = arith.cmpi ne, %[[GRANTED]]
// CHECK-NEXT: "nest.require"(%[[HOLDS]]) {status = "OUT_OF_MEMORY"}
// CHECK-NOT: nest.hand_over
func.func @f(%buffer: memref<?xf32>, %slot: memref<index>) {
  "nest.hand_over"(%buffer, %slot) : (memref<?xf32>, memref<index>) -> ()
  return
}
