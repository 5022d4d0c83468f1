# A long-lived CA signs the serving certificate. Were that one self-signed, each renewal would break
# admission until the kubelet had refreshed the pods' files.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: netctl-self-signed
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: netctl-ca
spec:
  isCA: true
  commonName: netctl-ca
  secretName: netctl-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: netctl-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: netctl-ca
spec:
  ca: {secretName: netctl-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: netctl-webhook
spec:
  dnsNames: [netctl-webhook.netctl-webhooks.svc]
  secretName: netctl-webhook
  privateKey: {algorithm: ECDSA, rotationPolicy: Always}
  issuerRef: {name: netctl-ca}
