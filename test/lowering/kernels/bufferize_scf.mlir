// RUN: milliner-opt %s --es-fuse --es-to-nest --split-input-file | FileCheck %s

!t = tensor<8xf32>

// CHECK-LABEL: func.func @branch(
// CHECK: memref.load
// CHECK: %[[OUT:.*]] = memref.reinterpret_cast %arg2
// CHECK: scf.if %{{.*}} {
// CHECK: call @pointwise_{{.*}}, %[[NEGATED:.*]]) {
// CHECK-NEXT: memref.copy %[[NEGATED]], %[[OUT]]
// CHECK-NEXT: } else {
// CHECK-NEXT: memref.copy %{{.*}}, %[[OUT]]
func.func @branch(%flag: tensor<i1>, %x: !t) -> !t {
  %holds = "es.truth"(%flag) : (tensor<i1>) -> i1
  %y = scf.if %holds -> !t {
    %0 = "es.neg"(%x) : (!t) -> !t
    scf.yield %0 : !t
  } else {
    scf.yield %x : !t
  }
  return %y : !t
}

// -----

!t = tensor<8xi64>
!n = tensor<i64>

// The counter is copied back after each step. The table is updated where it lies.
// CHECK-LABEL: func.func @count(
// CHECK: %[[TABLE:.*]] = memref.reinterpret_cast %arg3
// CHECK: scf.while : () -> () {
// CHECK: scf.condition(%{{.*}}){{$}}
// CHECK: call @scatter_{{.*}}, %[[TABLE]]) {
// CHECK: memref.copy {{.*}} memref<1xi64>
// CHECK-NEXT: scf.yield{{$}}
func.func @count(%first: !n, %end: !n, %x: !t) -> !t {
  %y:2 = scf.while (%i = %first, %table = %x) : (!n, !t) -> (!n, !t) {
    %0 = "es.less"(%i, %end) : (!n, !n) -> tensor<i1>
    %1 = "es.truth"(%0) : (tensor<i1>) -> i1
    scf.condition(%1) %i, %table : !n, !t
  } do {
  ^bb0(%i: !n, %table: !t):
    %0 = "es.scatter"(%table, %i, %i) {reduction = "none"} : (!t, !n, !n) -> !t
    %1 = "es.add"(%i, %i) : (!n, !n) -> !n
    scf.yield %1, %0 : !n, !t
  }
  return %y#1 : !t
}

// -----

// Branches and loops that hold no tensors stay as they are.
// CHECK-LABEL: func.func @on_buffers(
// CHECK-NEXT: scf.while
// CHECK: scf.if
// CHECK-NEXT: memref.copy %arg1, %arg2
func.func @on_buffers(%flag: i1, %a: memref<8xf32>, %b: memref<8xf32>) {
  scf.while : () -> () {
    scf.condition(%flag)
  } do {
    scf.if %flag {
      memref.copy %a, %b : memref<8xf32> to memref<8xf32>
    }
    scf.yield
  }
  return
}
