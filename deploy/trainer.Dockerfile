# The Keras example on CPU-only TensorFlow. The image contains no GPU code. From the repository's
# root:  docker build -f deploy/trainer.Dockerfile -t opwell-trainer:example .
FROM docker.io/library/python:3.12-slim
COPY client/python /tmp/client
RUN pip install --no-cache-dir tensorflow-cpu /tmp/client
COPY examples /examples
USER 1000:1000
CMD ["python", "/examples/keras_augmentation.py"]
