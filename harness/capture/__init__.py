"""Recording what the outside world answers, and answering from the recording."""
