from support.spec import one_tensor, spec

spec("cos", one_tensor())
spec("cosh", one_tensor())
