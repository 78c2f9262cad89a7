"""What the model sees: tools, rendering to a budget, and when to inject."""
