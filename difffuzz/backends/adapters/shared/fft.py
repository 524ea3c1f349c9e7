"""The names of the Fourier transforms."""

FFTS = ("fft", "ifft", "rfft", "irfft")
