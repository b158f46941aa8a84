ENUM(OH_AI_Format);
