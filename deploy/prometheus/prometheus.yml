# Scrapes one coordinator. Put these beside this file:
#   viewer.token  from `shaderfarm token create prometheus --role viewer`
#   tls.crt       the coordinator's certificate, from its store or its secrets folder
global:
  scrape_interval: 30s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: shaderfarm
    scheme: https
    authorization:
      credentials_file: viewer.token
    tls_config:
      ca_file: tls.crt
      # The certificate that a coordinator makes for itself always has this name.
      server_name: localhost
    static_configs:
      - targets: ["localhost:7878"]
