// RUN: milliner-opt %s --llvm-place-constants | FileCheck %s

// Equal bytes are one global, whatever their shape.
// CHECK: llvm.mlir.global private constant @[[NAME:milliner_constant_[0-9a-f]+]]("\01\02")
// CHECK-SAME: alignment = 64
// CHECK-NOT: llvm.mlir.global
// CHECK: llvm.mlir.addressof @[[NAME]]
// CHECK: llvm.mlir.addressof @[[NAME]]
// CHECK-NOT: nest.constant
func.func @f() -> (memref<2xi8>, memref<1x2xi8>) {
  %a = "nest.constant"() {value = dense<[1, 2]> : tensor<2xi8>} : () -> memref<2xi8>
  %b = "nest.constant"() {value = dense<[[1, 2]]> : tensor<1x2xi8>} : () -> memref<1x2xi8>
  return %a, %b : memref<2xi8>, memref<1x2xi8>
}
