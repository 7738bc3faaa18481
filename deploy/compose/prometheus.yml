global:
  scrape_interval: 15s
  evaluation_interval: 15s

# Relative, so that it holds in the repository and in the container.
rule_files: [../../monitoring/rules.yml]

scrape_configs:
  - job_name: oncebox
    static_configs:
      - targets:
          - relay:9464
          # Your consumer on the host. The target is down until one listens there.
          - host.docker.internal:9464
