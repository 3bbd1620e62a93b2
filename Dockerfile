FROM python:3.12-slim

# PyTensor, which compiles PyMC's models, expects a C++ compiler. The font is for
# Chinese, Japanese and Korean labels in plots.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends fonts-wqy-microhei g++ \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 bayesd \
    && install --directory --owner bayesd --group bayesd --mode 700 /data

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt /src

USER 1000
WORKDIR /home/bayesd
# Fills numba's cache, so that the first job does not wait for it.
RUN python -c "from bayesd.inference import engine; engine.warm_up()"

ENV BAYESD_HOST=0.0.0.0 BAYESD_DATA_DIR=/data
VOLUME /data
EXPOSE 8000
CMD ["bayesd", "serve"]
