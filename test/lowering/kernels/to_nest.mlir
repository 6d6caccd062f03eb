// RUN: milliner-opt %s --es-fuse --es-to-nest --nest-autoschedule --split-input-file | FileCheck %s

!m = tensor<64x64xf32>

// The sums and their use are two nests, fused on a tile. Equal groups share a kernel, and the
// last one writes to the caller's buffer.
// CHECK: func.func private @[[KERNEL:matmul_[0-9a-f]+]](
// CHECK: "nest.temp"() {zeroed = true} : () -> memref<1x64x64xf32>
// CHECK: "nest.nest"
// CHECK: arith.mulf
// CHECK: "nest.nest"
// CHECK: math.tanh
// CHECK: "nest.vectorize"
// CHECK: "nest.fuse"
// CHECK: "nest.cache"
// CHECK: "nest.parallel"
// CHECK-NOT: func.func private
// CHECK: func.func @twice(%arg0: memref<64x64xf32>, %arg1: memref<64x64xf32>) {
// CHECK: %[[BETWEEN:.*]] = "nest.temp"() {zeroed = false} : () -> memref<4096xf32>
// CHECK: call @[[KERNEL]](%{{.*}}, %{{.*}}, %[[BETWEEN]]) {nest.outputs = 1
// CHECK: %[[OUT:.*]] = memref.reinterpret_cast %arg1
// CHECK: call @[[KERNEL]](%[[BETWEEN]], %{{.*}}, %[[OUT]])
// CHECK-NEXT: return{{$}}
func.func @twice(%x: !m) -> !m {
  %0 = "es.matmul"(%x, %x) : (!m, !m) -> !m
  %1 = "es.tanh"(%0) : (!m) -> !m
  %2 = "es.matmul"(%1, %x) : (!m, !m) -> !m
  %3 = "es.tanh"(%2) : (!m) -> !m
  return %3 : !m
}

// -----

// A bad index is reported, and replaced by one that is safe to read.
// CHECK-LABEL: func.func private @pointwise_
// CHECK: "nest.require"(%[[IN_RANGE:.*]]) {status = "INDEX_OUT_OF_RANGE"}
// CHECK: arith.select %[[IN_RANGE]]
func.func @gather(%table: tensor<9x4xf32>, %rows: tensor<3xi64>) -> tensor<3x4xf32> {
  %0 = "es.gather"(%table, %rows) {axis = 0} : (tensor<9x4xf32>, tensor<3xi64>) -> tensor<3x4xf32>
  return %0 : tensor<3x4xf32>
}

// -----

// CHECK-LABEL: func.func private @softmax_
// CHECK: "nest.nest"
// CHECK-NOT: "nest.split"
// CHECK-NOT: "nest.fuse"
// CHECK: func.func @plain
func.func @plain(%x: tensor<9x4xf32>) -> tensor<9x4xf32> attributes {milliner.plain} {
  %0 = "es.softmax"(%x) : (tensor<9x4xf32>) -> tensor<9x4xf32>
  return %0 : tensor<9x4xf32>
}

// -----

// A table becomes data, and a single number stays a literal in its kernel.
// CHECK-LABEL: func.func private @pointwise_
// CHECK: arith.constant 3.0
// CHECK: func.func @constants
// CHECK: "nest.constant"() {value = dense<[1.000000e+00, 2.000000e+00]>
// CHECK-NOT: nest.constant
func.func @constants(%x: tensor<2xf32>) -> tensor<2xf32> {
  %table = "es.constant"() {value = dense<[1.0, 2.0]> : tensor<2xf32>} : () -> tensor<2xf32>
  %three = "es.constant"() {value = dense<3.0> : tensor<f32>} : () -> tensor<f32>
  %0 = "es.add"(%x, %table) : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %1 = "es.mul"(%0, %three) : (tensor<2xf32>, tensor<f32>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}
