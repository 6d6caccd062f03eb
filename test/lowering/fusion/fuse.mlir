// RUN: milliner-opt %s --es-fuse | FileCheck %s

!m = tensor<8x8xf32>
!v = tensor<8xf32>

// What follows a matmul joins it, also as a diamond. What feeds it does not, unless it is a view.
// CHECK-LABEL: @epilogue(
// CHECK-NEXT: scf.execute_region
// CHECK-NEXT: "es.exp"
// CHECK-NEXT: scf.yield
// CHECK: scf.execute_region
// CHECK-NEXT: "es.transpose"
// CHECK-NEXT: "es.matmul"
// CHECK-NEXT: "es.add"
// CHECK-NEXT: "es.sigmoid"
// CHECK-NEXT: "es.mul"
// CHECK-NEXT: scf.yield
func.func @epilogue(%x: !m, %bias: !v) -> !m {
  %0 = "es.exp"(%x) : (!m) -> !m
  %1 = "es.transpose"(%0) {perm = [1, 0]} : (!m) -> !m
  %2 = "es.matmul"(%1, %x) : (!m, !m) -> !m
  %3 = "es.add"(%2, %bias) : (!m, !v) -> !m
  %4 = "es.sigmoid"(%3) : (!m) -> !m
  %5 = "es.mul"(%3, %4) : (!m, !m) -> !m
  return %5 : !m
}

// CHECK-LABEL: @around_a_reduction(
// CHECK-NEXT: scf.execute_region
// CHECK-NEXT: "es.mul"
// CHECK-NEXT: "es.reduce_sum"
// CHECK-NEXT: "es.sqrt"
// CHECK-NEXT: scf.yield
func.func @around_a_reduction(%x: !m) -> !v {
  %0 = "es.mul"(%x, %x) : (!m, !m) -> !m
  %1 = "es.reduce_sum"(%0) {axes = [1], keepdims = false} : (!m) -> !v
  %2 = "es.sqrt"(%1) : (!v) -> !v
  return %2 : !v
}

// The tile cannot see the transposed element.
// CHECK-LABEL: @needed_twice(
// CHECK: "es.matmul"
// CHECK-NEXT: scf.yield
// CHECK: "es.transpose"
// CHECK-NEXT: "es.add"
func.func @needed_twice(%x: !m) -> !m {
  %0 = "es.matmul"(%x, %x) : (!m, !m) -> !m
  %1 = "es.transpose"(%0) {perm = [1, 0]} : (!m) -> !m
  %2 = "es.add"(%0, %1) : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: @broadcast_would_recompute(
// CHECK: "es.exp"
// CHECK-NEXT: scf.yield
func.func @broadcast_would_recompute(%x: !m, %row: !v) -> !m {
  %0 = "es.exp"(%row) : (!v) -> !v
  %1 = "es.add"(%x, %0) : (!m, !v) -> !m
  return %1 : !m
}

// CHECK-LABEL: @outputs_that_alias(
// CHECK-COUNT-3: scf.execute_region
func.func @outputs_that_alias(%x: !v) -> (!v, !v, !v) {
  %0 = "es.neg"(%x) : (!v) -> !v
  return %x, %0, %0 : !v, !v, !v
}

// CHECK-LABEL: @plain(
// CHECK-COUNT-2: scf.execute_region
func.func @plain(%x: !v) -> !v attributes {milliner.plain} {
  %0 = "es.neg"(%x) : (!v) -> !v
  %1 = "es.exp"(%0) : (!v) -> !v
  return %1 : !v
}
