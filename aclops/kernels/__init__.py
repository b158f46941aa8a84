"""The engines. Each adds steps to a plan and assumes that its arguments were checked."""
