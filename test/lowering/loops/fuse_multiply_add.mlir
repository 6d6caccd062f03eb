// RUN: milliner-opt %s --nest-fuse-multiply-add --cse --split-input-file | FileCheck %s

module attributes {milliner.machine = {features = ["fma"]}} {

// CHECK-LABEL: @subtracted_product(
// CHECK-NEXT: %[[NEGATED:.*]] = arith.negf %arg0
// CHECK-NEXT: math.fma %[[NEGATED]], %arg1, %arg2
func.func @subtracted_product(%a: f32, %b: f32, %c: f32) -> f32 {
  %0 = arith.mulf %a, %b : f32
  %1 = arith.subf %c, %0 : f32
  return %1 : f32
}

// CHECK-LABEL: @shared_product(
// CHECK-NOT: math.fma
func.func @shared_product(%a: f32, %b: f32) -> f32 {
  %0 = arith.mulf %a, %b : f32
  %1 = arith.subf %0, %0 : f32
  return %1 : f32
}

// CHECK-LABEL: @precise(
// CHECK-NOT: math.fma
func.func @precise(%a: f32, %b: f32) -> f32 attributes {nest.precise} {
  %0 = arith.mulf %a, %b : f32
  %1 = arith.addf %0, %a : f32
  return %1 : f32
}

}

// -----

// CHECK-LABEL: @machine_lacks_it(
// CHECK-NOT: math.fma
func.func @machine_lacks_it(%a: f32, %b: f32) -> f32 {
  %0 = arith.mulf %a, %b : f32
  %1 = arith.addf %0, %a : f32
  return %1 : f32
}
