// Names and text that one language or another could take for something else.

/**
 * @brief Ends a comment * / or /* starts one, """ and ''' and \N \u \x ??/
 * {{ 1 + 1 }} {% raw %} $(x) 卷积 \
 * @par Inputs: "*/
REG_OP(Words)
    .INPUT(class, "T").INPUT(lambda, "T").INPUT(restrict, "T").OPTIONAL_INPUT(errno, "T")
    .INPUT(builder, "T").DYNAMIC_INPUT(xs, "T").INPUT(xs_count, "T").INPUT(call, "T")
    .OUTPUT(class, "T").OUTPUT(_hidden, "T").OUTPUT(count, "T").DYNAMIC_OUTPUT(Tensor, "T")
    .OUTPUT(NULL, "T").OUTPUT(list, "T")
    .ATTR(class, Int, INT64_MIN).ATTR(None, Float, -INFINITY).ATTR(self, Float, NAN)
    .ATTR(text, String, "\"; system(\"x\"); /* ??/ \\ \n %s {x} é")
    .ATTR(int64_t, ListFloat, {1e999, 1}).ATTR(__LINE__, Bool, 1).ATTR(op, ListListInt, {{0}})
    .ATTR(std, ListString, {"a", "b"}).ATTR(arguments, Type, DT_UNDEFINED)
    .OP_END_FACTORY_REG(Words)

REG_OP(WordsOutputs).OP_END_FACTORY_REG(WordsOutputs);

REG_OP(_Hidden).OPTIONAL_INPUT(builder, "T").OUTPUT(y, "T").OP_END_FACTORY_REG(_Hidden)

REG_OP(Const).OUTPUT(y, TensorType::ALL()).ATTR(value, Tensor, Tensor()).OP_END_FACTORY_REG(Const)

REG_OP(Add).INPUT(x1, "T").INPUT(x2, "T").INPUT(x3, "T").OUTPUT(y, "T").OP_END_FACTORY_REG(Add)

REG_OP(Save).DYNAMIC_INPUT(tensors, TensorType::ALL()).OP_END_FACTORY_REG(Save)

REG_OP(BuilderSave).INPUT(x, "T").OUTPUT(x, "T").OP_END_FACTORY_REG(BuilderSave)

REG_OP(Builder).INPUT(x, "T").OUTPUT(y, "T").OP_END_FACTORY_REG(Builder)

REG_OP(Tensor).GRAPH(body).OUTPUT(y, "T").OP_END_FACTORY_REG(Tensor)

REG_OP(Lrn).INPUT(x, "T").OUTPUT(y, "T").OP_END_FACTORY_REG(Lrn)

REG_OP(LRN).INPUT(x, "T").OUTPUT(y, "T").REQUIRED_ATTR(size, Int).OP_END_FACTORY_REG(LRN)

REG_OP(import).INPUT(x, "T").OUTPUT(y, "T").OP_END_FACTORY_REG(import)

REG_OP(float).INPUT(float, "T").OUTPUT(y, "T").OP_END_FACTORY_REG(float)

REG_OP(odd_ops).INPUT(x, "T").OUTPUT(y, "T").OP_END_FACTORY_REG(odd_ops)

REG_OP(Signals)
    .INPUT(SIGINT, "T").DYNAMIC_INPUT(st_mtime, "T").OUTPUT(SIGTERM, "T").OUTPUT(sa_handler, "T")
    .ATTR(CLOCKS_PER_SEC, Int, 1).OP_END_FACTORY_REG(Signals)

REG_OP(Lists)
    .ATTR(late, Int, 3).DYNAMIC_OUTPUT(as, "T").OPTIONAL_INPUT(first, "T").REQUIRED_ATTR(k, Int)
    .DYNAMIC_INPUT(as, "T").DYNAMIC_INPUT(bs, "T").INPUT(last, "T").DYNAMIC_OUTPUT(bs, "T")
    .OP_END_FACTORY_REG(Lists)
