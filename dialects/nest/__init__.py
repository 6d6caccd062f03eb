"""The `nest` dialect: logic, schedule and plan, on buffers."""
