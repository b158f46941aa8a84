"""The engines whose addresses depend on data: gather, scatter and compaction."""
