// RUN: milliner-opt %s --llvm-find-overlaps | FileCheck %s

!m = memref<4xf32>
!arena = memref<64xi8>

func.func @caller(%a: !m, %b: !m, %choice: i1) {
  %0 = arith.constant 0 : index
  %12 = arith.constant 12 : index
  %16 = arith.constant 16 : index
  %arena = "nest.temp"() : () -> !arena
  %first = memref.view %arena[%0][] : !arena to !m
  %across = memref.view %arena[%12][] : !arena to !m
  %second = memref.view %arena[%16][] : !arena to !m
  %view = memref.cast %a : !m to !m
  %either = arith.select %choice, %a, %b : !m
  call @arguments(%a, %b) : (!m, !m) -> ()
  call @side_by_side(%first, %second) : (!m, !m) -> ()
  call @straddling(%first, %across) : (!m, !m) -> ()
  call @view_of_the_other(%a, %view) : (!m, !m) -> ()
  call @unknown(%a, %either) : (!m, !m) -> ()
  return
}

// CHECK: func.func private @arguments(%arg0: memref<4xf32>, %arg1: memref<4xf32>) {
func.func private @arguments(%a: !m, %b: !m) { return }

// CHECK: func.func private @side_by_side(%arg0: memref<4xf32>, %arg1: memref<4xf32>) {
func.func private @side_by_side(%a: !m, %b: !m) { return }

// CHECK: func.func private @straddling({{.*}}milliner.overlapping
func.func private @straddling(%a: !m, %b: !m) { return }

// CHECK: func.func private @unknown({{.*}}milliner.overlapping
func.func private @unknown(%a: !m, %b: !m) { return }

// CHECK: func.func private @view_of_the_other({{.*}}milliner.overlapping
func.func private @view_of_the_other(%a: !m, %b: !m) {
  call @further_down(%a, %b) : (!m, !m) -> ()
  return
}

// CHECK: func.func private @further_down({{.*}}milliner.overlapping
func.func private @further_down(%a: !m, %b: !m) { return }
