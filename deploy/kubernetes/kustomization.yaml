# kubectl apply -k deploy/kubernetes, after the steps in docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - furnacewatch.yaml
images:
  - name: furnacewatch
    newName: furnacewatch  # The image's name in your registry.
    newTag: 0.3.1
configMapGenerator:  # The name gets a hash, so a changed config restarts the pod.
  - name: furnacewatch
    files:
      - config.yaml
