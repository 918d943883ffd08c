"""What the features are tested against."""

import librosa
import numpy as np


def librosa_log_mel(samples, settings):
    power = librosa.feature.melspectrogram(
        y=samples,
        sr=settings.sample_rate,
        n_fft=settings.fft_size,
        win_length=settings.window_length,
        hop_length=settings.hop_length,
        n_mels=settings.bands,
        fmin=settings.fmin,
        fmax=settings.fmax,
        pad_mode="constant",
    )
    return np.log(power + settings.floor).T
