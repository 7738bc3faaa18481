# See docs/deploying.md. It needs a Secret named oncebox with the key database-url.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - migrate.yaml
  - relay.yaml

images:
  - name: oncebox
    newName: oncebox # Where you pushed the image.
    newTag: 0.2.0

# Any variable of docs/settings.md. A change renames the ConfigMap, which restarts the relays.
configMapGenerator:
  - name: oncebox
    literals:
      - KAFKA_BROKERS=kafka:9092
      # From a file, so that a changed Secret needs no restart.
      - ONCEBOX_DATABASE__URL__FILE=/run/secrets/oncebox/database-url
