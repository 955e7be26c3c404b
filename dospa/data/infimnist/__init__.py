"""The INFIMNIST generator, and the copy of MNIST that it deforms."""
