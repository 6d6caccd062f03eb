// RUN: milliner-opt %s --nest-check-order --split-input-file --verify-diagnostics

!loop = !nest.loop
func.func @swaps_a_dependence(%A: memref<9x9xf32>) {
  %one = arith.constant 1 : index
  %n = arith.constant 8 : index
  "nest.schedule"() ({
    %s, %i, %j = "nest.nest"(%n, %n) ({
    ^logic(%x: index, %y: index):
      %down = arith.addi %x, %one : index
      %right = arith.addi %y, %one : index
      // expected-warning @+1 {{this schedule changes the result: the read of argument 0}}
      %v = memref.load %A[%x, %right] : memref<9x9xf32>
      memref.store %v, %A[%down, %y] : memref<9x9xf32>
      transform.yield
    }) : (index, index) -> (!nest.space, !loop, !loop)
    "nest.order"(%j, %i) : (!loop, !loop) -> ()
    transform.yield
  }) : () -> ()
  return
}

// -----

!loop = !nest.loop
func.func @a_sum_may_be_reordered(%A: memref<8x8xf32>, %total: memref<f32>) {
  %n = arith.constant 8 : index
  "nest.schedule"() ({
    %s, %i, %j = "nest.nest"(%n, %n) ({
    ^logic(%x: index, %y: index):
      %old = memref.load %total[] : memref<f32>
      %v = memref.load %A[%x, %y] : memref<8x8xf32>
      %new = arith.addf %old, %v : f32
      memref.store %new, %total[] : memref<f32>
      transform.yield
    }) : (index, index) -> (!nest.space, !loop, !loop)
    "nest.order"(%j, %i) : (!loop, !loop) -> ()
    transform.yield
  }) : () -> ()
  return
}

// -----

!loop = !nest.loop
func.func @fusion_reads_too_early(%A: memref<9xf32>, %B: memref<8xf32>, %v: f32) {
  %one = arith.constant 1 : index
  %n = arith.constant 8 : index
  "nest.schedule"() ({
    %first, %i = "nest.nest"(%n) ({
    ^logic(%x: index):
      memref.store %v, %A[%x] : memref<9xf32>
      transform.yield
    }) : (index) -> (!nest.space, !loop)
    %second, %j = "nest.nest"(%n) ({
    ^logic(%x: index):
      %next = arith.addi %x, %one : index
      // expected-warning @+1 {{now comes before the write to argument 0}}
      %ahead = memref.load %A[%next] : memref<9xf32>
      memref.store %ahead, %B[%x] : memref<8xf32>
      transform.yield
    }) : (index) -> (!nest.space, !loop)
    %both, %which, %k = "nest.fuse"(%first, %second) {depth = 1}
        : (!nest.space, !nest.space) -> (!nest.space, !loop, !loop)
    transform.yield
  }) : () -> ()
  return
}
