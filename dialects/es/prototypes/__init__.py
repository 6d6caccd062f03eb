"""How an operator is called, whether Python or a `REG_OP` block declares it."""
