// RUN: milliner-opt %s --nest-apply-schedule --canonicalize | FileCheck %s
// RUN: sed 's/slides = true/slides = false/' %s | milliner-opt - --nest-apply-schedule --canonicalize \
// RUN:   | FileCheck %s --check-prefix=EACH

!loop = !nest.loop

// The loop starts two rows early, and three rows are kept in a ring.
// CHECK: %[[RING:.*]] = "nest.temp"() {{.*}}zeroed = false} : () -> memref<3x16xf32>
// CHECK-NEXT: scf.for %{{.*}} = %c-2 to %c98
// CHECK: memref.store %{{.*}}, %[[RING]]
// CHECK: scf.if
// CHECK: memref.load %[[RING]]

// EACH: scf.for %{{.*}} = %c0 to %c98
// EACH-NEXT: "nest.temp"() {{.*}} memref<3x16xf32>
// EACH-NEXT: scf.for %{{.*}} = %c0 to %c3
func.func @differences(%A: memref<100x16xf32>, %B: memref<98x16xf32>) {
  %c16 = arith.constant 16 : index
  %c98 = arith.constant 98 : index
  %c100 = arith.constant 100 : index
  %T = "nest.temp"() {zeroed = true} : () -> memref<100x16xf32>
  "nest.schedule"() ({
    %first, %i, %j = "nest.nest"(%c100, %c16) ({
    ^logic(%y: index, %x: index):
      %v = memref.load %A[%y, %x] : memref<100x16xf32>
      %w = math.sqrt %v : f32
      memref.store %w, %T[%y, %x] : memref<100x16xf32>
      transform.yield
    }) : (index, index) -> (!nest.space, !loop, !loop)
    %second, %row, %column = "nest.nest"(%c98, %c16) ({
    ^logic(%y: index, %x: index):
      %below = affine.apply affine_map<(y) -> (y + 2)>(%y)
      %v = memref.load %T[%y, %x] : memref<100x16xf32>
      %u = memref.load %T[%below, %x] : memref<100x16xf32>
      %w = arith.subf %u, %v : f32
      memref.store %w, %B[%y, %x] : memref<98x16xf32>
      transform.yield
    }) : (index, index) -> (!nest.space, !loop, !loop)
    "nest.compute_at"(%first, %row) {slides = true} : (!nest.space, !loop) -> ()
    transform.yield
  }) : () -> ()
  return
}
