ENUM(OH_AI_DataType);
