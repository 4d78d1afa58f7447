# Berth fills in the two configurations once it has seen that the API server can reach it.
# They are made here, so that an uninstall removes them and Berth needs no right to make any.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: berth-webhooks
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: berth-webhooks
---
apiVersion: v1
kind: Service
metadata:
  name: berth-webhooks
  namespace: berth-system
spec:
  selector:
    app.kubernetes.io/name: berth
  ports:
  - {name: https, port: 10250, targetPort: webhooks}
