services:
  team:
    build: .
    init: true
    # Longer than SHUTDOWN_SECONDS, so that running tools can finish.
    stop_grace_period: 35s
    restart: unless-stopped
    env_file: .env
    environment:
      API_KEYS: "${API_KEYS:?set it in .env, as name:SECRET}"
      DATABASE_URL: postgresql://teamwright@postgres/teamwright
      # Apart from the URL, so that any character may be in it.
      PGPASSWORD: "${POSTGRES_PASSWORD:?set it in .env}"
      HOST: 0.0.0.0
      PORT: "8000"
    # Keys travel in each request: put a proxy with TLS in front before you open this to other machines.
    ports:
      - "127.0.0.1:${PORT:-8000}:8000"
    volumes:
      - data:/app/database
      - logs:/app/logs
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: teamwright
      POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?set it in .env}"
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, because the server that first sets up the database answers on the socket alone.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=teamwright"]
      interval: 5s
      timeout: 5s
      retries: 12

volumes:
  data:
  logs:
  postgres:
