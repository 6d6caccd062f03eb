// RUN: milliner-opt %s --llvm-open-windows | FileCheck %s

// CHECK-LABEL: @second
// CHECK: %[[BYTES:.*]] = arith.constant 24 : i64
// CHECK: llvm.getelementptr {{.*}}[%[[BYTES]]]
// CHECK-NOT: nest.window
func.func @second(%x: memref<10xf32>, %i: index) -> f32 {
  %part = "nest.window"(%x) {start = 6} : (memref<10xf32>) -> memref<4xf32>
  %v = memref.load %part[%i] : memref<4xf32>
  return %v : f32
}
