"""Recording a scenario, and reaching a verdict on it."""
