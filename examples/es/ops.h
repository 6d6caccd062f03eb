/** @brief `x * sigmoid(beta * x)`. */
REG_OP(Swish)
    .INPUT(x, "T")
    .OUTPUT(y, "T")
    .ATTR(beta, Float, 1.0)
    .DATATYPE(T, TensorType::FLOAT())
    .OP_END_FACTORY_REG(Swish)
