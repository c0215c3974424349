"""A simulated farm. The physical models produce the ground truth, independently of the sensors."""
