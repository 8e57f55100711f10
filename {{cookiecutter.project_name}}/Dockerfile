FROM python:3.12-slim

ENV PYTHONUNBUFFERED=1
WORKDIR /app

COPY requirements.txt ./
COPY teamwright/requirements*.txt teamwright/
RUN pip install --no-cache-dir -r requirements.txt -r teamwright/requirements-postgres.txt

COPY . .
# The server can write its data and logs, but not its code.
RUN useradd --uid 10001 --create-home team && mkdir -p database logs && chown -R team database logs
USER 10001

ENV HOST=0.0.0.0 PORT=8000
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['PORT'])); c.request('GET', '/api/health'); raise SystemExit(c.getresponse().status != 200)"]
CMD ["python", "web/main.py"]
