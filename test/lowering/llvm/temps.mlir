// RUN: milliner-opt %s --llvm-place-temps | FileCheck %s

!tile = memref<6x16xf32>
!panel = memref<4096xf32>

// CHECK-LABEL: func.func @small(
// CHECK: %[[SLOT:.*]] = llvm.alloca %{{.*}} x !llvm.array<384 x i8> {alignment = 64
// CHECK: scf.for
// CHECK-NEXT: llvm.intr.lifetime.start %[[SLOT]]
// CHECK: memref.store
// CHECK-NEXT: llvm.intr.lifetime.end %[[SLOT]]
func.func @small(%n: index, %x: f32) {
  scf.for %i = %n to %n step %n {
    %t = "nest.temp"() : () -> !tile
    memref.store %x, %t[%i, %i] : !tile
  }
  return
}

// Once its address is taken, a temporary lives to the end of its block.
// CHECK-LABEL: func.func @escapes(
// CHECK: arith.addi
// CHECK-NEXT: llvm.intr.lifetime.end
func.func @escapes() {
  %t = "nest.temp"() : () -> !tile
  %address = memref.extract_aligned_pointer_as_index %t : !tile -> index
  %used = arith.addi %address, %address : index
  return
}

// The first two are alive together; the third takes over a block.
// CHECK-LABEL: func.func @large(
// CHECK-COUNT-2: call @milliner_acquire(%c16384_i64
// CHECK-NOT: call @milliner_acquire
// CHECK: "nest.require"(%[[GRANTED:.*]]) {status = "OUT_OF_MEMORY"}
// CHECK-NEXT: scf.if %[[GRANTED]]
// CHECK: scf.for
// CHECK-COUNT-2: call @milliner_release
// CHECK-NEXT: return
func.func @large(%n: index, %x: f32) {
  scf.for %i = %n to %n step %n {
    %a = "nest.temp"() : () -> !panel
    %view = memref.cast %a : !panel to memref<?xf32>
    %b = "nest.temp"() : () -> !panel
    memref.store %x, %b[%i] : !panel
    memref.store %x, %view[%i] : memref<?xf32>
    %c = "nest.temp"() : () -> !panel
    memref.store %x, %c[%i] : !panel
  }
  return
}

// A block of run-time size leaves the loops that its size does not depend on.
// CHECK-LABEL: func.func @sized_late(
// CHECK: scf.for
// CHECK: arith.mului_extended
// CHECK: call @milliner_acquire
// CHECK: %[[RESULT:.*]] = scf.if %{{.*}} -> (f32)
// CHECK: scf.for
// CHECK: call @milliner_release
// CHECK-NEXT: scf.yield %[[RESULT]]
func.func @sized_late(%n: index, %x: f32) -> f32 {
  %last = scf.for %i = %n to %n step %n iter_args(%before = %x) -> f32 {
    scf.for %j = %n to %n step %n {
      %t = "nest.temp"(%i) : (index) -> memref<?xf32>
      memref.store %x, %t[%j] : memref<?xf32>
    }
    %after = arith.addf %before, %x : f32
    scf.yield %after : f32
  }
  return %last : f32
}

// A step that gets no memory leaves the state as it was, so the loop must look at the status too.
// CHECK-LABEL: func.func @starved(
// CHECK: scf.while
// CHECK-NEXT: %[[WELL:.*]] = "nest.is_well"
// CHECK-NEXT: %[[GO_ON:.*]] = scf.if %[[WELL]]
// CHECK: scf.condition(%[[GO_ON]])
func.func @starved(%n: index, %go_on: memref<i1>) {
  scf.while : () -> () {
    %holds = memref.load %go_on[] : memref<i1>
    scf.condition(%holds)
  } do {
    %t = "nest.temp"(%n) : (index) -> memref<?xi1>
    %next = memref.load %t[%n] : memref<?xi1>
    memref.store %next, %go_on[] : memref<i1>
    scf.yield
  }
  return
}
