// RUN: milliner-opt %s --split-input-file --verify-diagnostics --llvm-compute-sizes --canonicalize | FileCheck %s

func.func private @kernel(index)

// A product in a test is checked for overflow. What follows a test runs only if it held.
// CHECK-LABEL: @measured(
// CHECK: arith.mulsi_extended %{{.*}}, %arg0
// CHECK: "nest.require"(%{{.*}}) {status = "BAD_SIZE"}
// CHECK: scf.if
// CHECK-NEXT: %[[SQUARE:.*]] = arith.muli %arg0, %arg0
// CHECK-NEXT: %[[SIZE:.*]] = arith.index_cast %[[SQUARE]]
// CHECK-NEXT: call @kernel(%[[SIZE]])
func.func @measured(%count: i64) {
  "nest.bind_size"(%count) {size = "k"} : (i64) -> ()
  "nest.require_size"() {size = "100 - k * k", message = "too large"} : () -> ()
  %size = "nest.open_size"() {size = "k * k"} : () -> index
  func.call @kernel(%size) : (index) -> ()
  return
}

// A failure in a branch also skips what follows the branch.
// CHECK-LABEL: @in_a_branch(
// CHECK: scf.if %arg1
// CHECK: "nest.require"
// CHECK: memref.store %{{.*}}, %[[WELL:.*]][]
// CHECK: }
// CHECK-NEXT: memref.load %[[WELL]][]
// CHECK: scf.if
// CHECK-NEXT: call @kernel(%arg2)
func.func @in_a_branch(%count: i64, %flag: i1, %other: index) {
  scf.if %flag {
    "nest.bind_size"(%count) {size = "k"} : (i64) -> ()
  }
  func.call @kernel(%other) : (index) -> ()
  return
}

// -----

// expected-error @below {{nothing gives the size 'n' a value}}
func.func @unbound() -> index {
  %size = "nest.open_size"() {size = "n"} : () -> index
  return %size : index
}
