// RUN: milliner-opt %s --split-input-file --verify-diagnostics

func.func @empty_tiles(%i: !nest.loop) {
  "nest.schedule"() ({
    // expected-error @+1 {{'by' must be at least 1, not 0}}
    %0:2 = "nest.split"(%i) {by = 0} : (!nest.loop) -> (!nest.loop, !nest.loop)
    transform.yield
  }) : () -> ()
  return
}

// -----

func.func @outside_a_schedule(%i: !nest.loop) {
  // expected-error @+1 {{belongs directly in a nest.schedule}}
  "nest.unroll"(%i) : (!nest.loop) -> ()
  return
}

// -----

func.func @too_few_loops(%n: index) {
  "nest.schedule"() ({
    // expected-error @+1 {{gives (!nest.space, !nest.loop), not (!nest.space)}}
    %s = "nest.nest"(%n) ({ ^logic(%i: index): transform.yield }) : (index) -> !nest.space
    transform.yield
  }) : () -> ()
  return
}

// -----

func.func @too_few_indices(%n: index) {
  "nest.schedule"() ({
    // expected-error @+1 {{'body' must take (index)}}
    %0:2 = "nest.nest"(%n) ({ transform.yield }) : (index) -> (!nest.space, !nest.loop)
    transform.yield
  }) : () -> ()
  return
}

// -----

func.func @not_a_loop(%i: index) {
  // expected-error @+1 {{'loop' must be !nest.loop, not index}}
  "nest.vectorize"(%i) : (index) -> ()
  return
}

// -----

func.func @size_left_out() {
  // expected-error @+1 {{needs one size for each '?'}}
  %0 = "nest.temp"() : () -> memref<?xf32>
  return
}

// -----

func.func @constant_too_small() {
  // expected-error @+1 {{8 bytes cannot fill}}
  %0 = "nest.constant"() {value = dense<1.0> : tensor<2xf32>} : () -> memref<4xf32>
  return
}

// -----

// expected-error @+1 {{IR format 99 needs a newer Milliner}}
module attributes {milliner.version = 99} {}
