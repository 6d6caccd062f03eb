// RUN: milliner-opt %s --split-input-file --verify-diagnostics --llvm-record-failures | FileCheck %s

// CHECK-LABEL: @f(
// CHECK: %[[FAILED:.*]] = arith.cmpi eq, %arg0, %false
// CHECK-NEXT: scf.if %[[FAILED]]
// CHECK: llvm.store %c1_i32, %arg1 atomic monotonic
func.func @f(%holds: i1, %status: !llvm.ptr) attributes {milliner.takes_status} {
  "nest.require"(%holds) {status = "INDEX_OUT_OF_RANGE"} : (i1) -> ()
  return
}

// -----

func.func @too_early(%holds: i1) {
  // expected-error @below {{run llvm-add-entries first}}
  "nest.require"(%holds) {status = "INDEX_OUT_OF_RANGE"} : (i1) -> ()
  return
}

// -----

// CHECK-LABEL: @so_far(
// CHECK: %[[STATUS:.*]] = llvm.load %arg0
// CHECK: arith.cmpi eq, %[[STATUS]], %c0_i32
func.func @so_far(%status: !llvm.ptr) -> i1 attributes {milliner.takes_status} {
  %well = "nest.is_well"() : () -> i1
  return %well : i1
}
