// Operators that between them have every kind of port and attribute.

/** @brief `x * scale + bias`, and how far that is from `x`. */
REG_OP(Affine)
    .INPUT(x, "T")
    .OPTIONAL_INPUT(bias, "T")
    .OUTPUT(y, "T")
    .OUTPUT(change, "T")
    .ATTR(scale, Float, 1.f / 2)
    .DATATYPE(T, TensorType::FLOAT())
    .OP_END_FACTORY_REG(Affine)

/** @brief Running sums of `xs`, as many as are asked for, and the last of them. */
REG_OP(RunningSums)
    .DYNAMIC_INPUT(xs, TensorType::RealNumberType())
    .DYNAMIC_OUTPUT(sums, TensorType::RealNumberType())
    .OUTPUT(last, TensorType::RealNumberType())
    .OP_END_FACTORY_REG(RunningSums)

/** @brief A vector of numbers that each attribute has a part in. */
REG_OP(Digest)
    .OUTPUT(y, TensorType({DT_DOUBLE}))
    .ATTR(i, Int, DT_INT64)
    .ATTR(f, Float, 1e-5f)
    .ATTR(b, Bool, 0)
    .REQUIRED_ATTR(s, String)
    .ATTR(t, Type, DT_FLOAT16)
    .ATTR(array, Tensor, Tensor())
    .ATTR(is, ListInt, {1, 2})
    .ATTR(fs, ListFloat, {})
    .ATTR(bs, ListBool, {true})
    .ATTR(ss, ListString, {"a", "b\"c"})
    .ATTR(ts, ListType, {DT_STRING})
    .ATTR(rows, ListListInt, {{}, {}})
    .OP_END_FACTORY_REG(Digest)

/** @brief Each of `stages` in turn, and then `finish` of the result and `x`. */
REG_OP(Chain)
    .INPUT(x, TensorType::ALL())
    .DYNAMIC_GRAPH(stages)
    .GRAPH(finish)
    .OUTPUT(y, TensorType::ALL())
    .OP_END_FACTORY_REG(Chain)

/** @brief `x @ w`, by a scheduled nest, perhaps followed by a Relu. */
REG_OP(Dense)
    .INPUT(x, TensorType({DT_FLOAT}))
    .INPUT(w, TensorType({DT_FLOAT}))
    .OUTPUT(y, TensorType({DT_FLOAT}))
    .ATTR(relu, Bool, false)
    .OP_END_FACTORY_REG(Dense)

/** @brief Not the built-in one: `x * x`. */
REG_OP(Neg).INPUT(x, "T").OUTPUT(y, "T").OP_END_FACTORY_REG(Neg)
