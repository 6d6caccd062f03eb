// RUN: milliner-opt %s --nest-fill-caches --cse --verify-diagnostics | FileCheck %s

#tiled = affine_map<(tile, step) -> (tile * 8 + step)>

// What is only read lies in the order of the loops: panel, row, column.
// CHECK-LABEL: @panels(
// CHECK: %[[CACHE:.*]] = "nest.temp"() {nest.name = "the cache of argument 0", zeroed = false} : () -> memref<2x8x8xf32>
// CHECK: memref.load %arg0
// CHECK-NEXT: memref.store %{{.*}}, %[[CACHE]]
// CHECK: scf.for %[[PANEL:.*]] = %c0 to %c2
// CHECK-NEXT: scf.for %[[ROW:.*]] = %c0
// CHECK-NEXT: scf.for %[[COLUMN:.*]] = %c0
// CHECK-NEXT: memref.load %[[CACHE]][%[[PANEL]], %[[ROW]], %[[COLUMN]]]
// CHECK-NOT: memref.store %{{.*}}, %arg0
func.func @panels(%B: memref<8x16xf32>, %out: memref<f32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c2 = arith.constant 2 : index
  "nest.cached"(%B) ({
    scf.for %panel = %c0 to %c2 step %c1 {
      scf.for %k = %c0 to %c8 step %c1 {
        scf.for %step = %c0 to %c8 step %c1 {
          %j = affine.apply #tiled(%panel, %step)
          %v = memref.load %B[%k, %j] : memref<8x16xf32>
          memref.store %v, %out[] : memref<f32>
        }
      }
    }
    transform.yield
  }) {request = {}} : (memref<8x16xf32>) -> ()
  return
}

// The last tile copies, both ways, only the four elements that exist.
// CHECK-LABEL: @partial_tile(
// CHECK: %[[CACHE:.*]] = "nest.temp"() {{.*}} : () -> memref<8xi32>
// CHECK: scf.for %{{.*}} = %c0 to %[[END:[0-9]+]]
// CHECK: arith.extui
// CHECK: scf.for %{{.*}} = %c0 to %[[END]]
// CHECK: scf.for %{{.*}} = %c0 to %[[END]]
// CHECK: arith.trunci
// CHECK: memref.store %{{.*}}, %arg0
func.func @partial_tile(%A: memref<28xi8>, %v: i8) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c4 = arith.constant 4 : index
  scf.for %tile = %c0 to %c4 step %c1 {
    "nest.cached"(%A) ({
      %end = affine.min affine_map<(tile) -> (tile * -8 + 28, 8)>(%tile)
      scf.for %step = %c0 to %end step %c1 {
        %i = affine.apply #tiled(%tile, %step)
        memref.store %v, %A[%i] : memref<28xi8>
      }
      transform.yield
    }) {request = {source = "uint8", element = "int32"}} : (memref<28xi8>) -> ()
  }
  return
}

// CHECK-LABEL: @thrifty(
// CHECK-NOT: nest.temp
// CHECK: return
func.func @thrifty(%A: memref<8xf32>, %v: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  "nest.cached"(%A) ({
    scf.for %i = %c0 to %c8 step %c1 {
      memref.store %v, %A[%i] : memref<8xf32>
    }
    transform.yield
  }) {request = {thrifty = true}} : (memref<8xf32>) -> ()
  return
}

// The first row is fetched before the loop, and each other one an iteration ahead.
// CHECK-LABEL: @double_buffer(
// CHECK: %[[CACHE:.*]] = "nest.temp"() {{.*}} : () -> memref<2x8xf32>
// CHECK: memref.load %arg0[%c0,
// CHECK: scf.for
// CHECK: scf.if
// CHECK: memref.load %arg0
// CHECK: memref.load %[[CACHE]]
func.func @double_buffer(%A: memref<8x8xf32>, %out: memref<f32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %c8 step %c1 {
    "nest.cached"(%A) ({
      scf.for %j = %c0 to %c8 step %c1 {
        %v = memref.load %A[%i, %j] : memref<8x8xf32>
        memref.store %v, %out[] : memref<f32>
      }
      transform.yield
    }) {request = {double_buffer = true}} : (memref<8x8xf32>) -> ()
  }
  return
}

func.func private @use(memref<8xf32>)
// CHECK-LABEL: @needed_in_place(
// CHECK-NEXT: call @use(%arg0)
func.func @needed_in_place(%A: memref<8xf32>) {
  // expected-warning @+1 {{argument 0 is not cached}}
  "nest.cached"(%A) ({
    func.call @use(%A) : (memref<8xf32>) -> ()
    transform.yield
  }) {request = {}} : (memref<8xf32>) -> ()
  return
}

// A packed array is for another pass.
// CHECK-LABEL: @packed(
// CHECK-NEXT: "nest.cached"
func.func @packed(%A: memref<f32>, %out: memref<f32>) {
  "nest.cached"(%A) ({
    %v = memref.load %A[] : memref<f32>
    memref.store %v, %out[] : memref<f32>
    transform.yield
  }) {request = {}, packed = true} : (memref<f32>) -> ()
  return
}

// CHECK-LABEL: @indexes_itself(
// CHECK: %[[CACHE:.*]] = "nest.temp"
// CHECK: %[[NEXT:.*]] = memref.load %[[CACHE]]
// CHECK-NEXT: memref.load %[[CACHE]][%[[NEXT]]]
func.func @indexes_itself(%A: memref<8xindex>, %out: memref<index>, %i: index) {
  "nest.cached"(%A) ({
    %next = memref.load %A[%i] : memref<8xindex>
    %after = memref.load %A[%next] : memref<8xindex>
    memref.store %after, %out[] : memref<index>
    transform.yield
  }) {request = {}} : (memref<8xindex>) -> ()
  return
}

// A register tile that is only added to starts from nothing, while the old values are on their way.
// CHECK-LABEL: @only_added_to(
// CHECK: %[[TILE:.*]] = "nest.temp"() {{.*}} : () -> memref<4xf32>
// CHECK: %[[NOTHING:.*]] = arith.constant -0.0
// CHECK: memref.store %[[NOTHING]], %[[TILE]]
// CHECK: memref.prefetch %arg0
// CHECK: scf.for %{{.*}} = %c0 to %c64
// CHECK: %[[OLD:.*]] = memref.load %arg0
// CHECK-NEXT: %[[PART:.*]] = memref.load %[[TILE]]
// CHECK-NEXT: arith.addf %[[OLD]], %[[PART]]
func.func @only_added_to(%C: memref<4xf32>, %v: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c64 = arith.constant 64 : index
  "nest.cached"(%C) ({
    scf.for %k = %c0 to %c64 step %c1 {
      scf.for %j = %c0 to %c4 step %c1 {
        %old = memref.load %C[%j] : memref<4xf32>
        %new = arith.addf %old, %v : f32
        memref.store %new, %C[%j] : memref<4xf32>
      } {nest.vectorize}
    }
    transform.yield
  }) {request = {}} : (memref<4xf32>) -> ()
  return
}
