---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulingpolicies.scheduling.berth.dev
spec:
  group: scheduling.berth.dev
  scope: Cluster
  names:
    kind: SchedulingPolicy
    plural: schedulingpolicies
    singular: schedulingpolicy
    shortNames:
    - bsp
    categories:
    - berth
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Precedence
      type: integer
      jsonPath: .spec.precedence
    - name: Strategy
      type: string
      jsonPath: .spec.scoring.strategy
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Sets where Berth may place a group of pods, and how it chooses among those nodes.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The pods to select, their node pool and their scoring. Every field is optional.
            type: object
            properties:
              precedence:
                description: Of the policies that select a pod, the one with the highest precedence scores
                  it, then the first by name. 0 if absent.
                type: integer
                maximum: 2147483647
                minimum: -2147483648
              namespaceSelector:
                description: Selects pods by the labels of their namespace. Every namespace if absent
                  or empty.
                type: object
                properties:
                  matchLabels:
                    description: Labels that must all be present with these values.
                    type: object
                    additionalProperties:
                      type: string
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                    maxProperties: 32
                    x-kubernetes-validations:
                    - message: keys must be label keys, such as app or example.com/tier
                      rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                  matchExpressions:
                    description: Requirements that must all hold.
                    type: array
                    items:
                      description: A requirement on one label.
                      type: object
                      properties:
                        key:
                          description: The label's key.
                          type: string
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                        operator:
                          description: How the label relates to the values.
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          description: The values for In and NotIn.
                          type: array
                          items:
                            type: string
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                          maxItems: 256
                      required:
                      - key
                      - operator
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                          > 0)
                    maxItems: 32
              podSelector:
                description: Selects pods by their labels. Every pod if absent or empty.
                type: object
                properties:
                  matchLabels:
                    description: Labels that must all be present with these values.
                    type: object
                    additionalProperties:
                      type: string
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                    maxProperties: 32
                    x-kubernetes-validations:
                    - message: keys must be label keys, such as app or example.com/tier
                      rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                  matchExpressions:
                    description: Requirements that must all hold.
                    type: array
                    items:
                      description: A requirement on one label.
                      type: object
                      properties:
                        key:
                          description: The label's key.
                          type: string
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                        operator:
                          description: How the label relates to the values.
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          description: The values for In and NotIn.
                          type: array
                          items:
                            type: string
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                          maxItems: 256
                      required:
                      - key
                      - operator
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                          > 0)
                    maxItems: 32
              nodeLabelSelector:
                description: The selected pods run only on these nodes. A pod obeys this field of every
                  policy that selects it, whatever the precedence.
                type: object
                properties:
                  matchLabels:
                    description: Labels that must all be present with these values.
                    type: object
                    additionalProperties:
                      type: string
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                    maxProperties: 32
                    x-kubernetes-validations:
                    - message: keys must be label keys, such as app or example.com/tier
                      rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                  matchExpressions:
                    description: Requirements that must all hold.
                    type: array
                    items:
                      description: A requirement on one label.
                      type: object
                      properties:
                        key:
                          description: The label's key.
                          type: string
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                        operator:
                          description: How the label relates to the values.
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          description: The values for In and NotIn.
                          type: array
                          items:
                            type: string
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                          maxItems: 256
                      required:
                      - key
                      - operator
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                          > 0)
                    maxItems: 32
                x-kubernetes-validations:
                - message: must not be empty; leave it out to allow every node
                  rule: (has(self.matchLabels) && size(self.matchLabels) > 0) || (has(self.matchExpressions)
                    && size(self.matchExpressions) > 0)
              scoring:
                description: How to choose among the nodes that fit. As kube-scheduler does if absent.
                type: object
                properties:
                  strategy:
                    description: LeastAllocated, the default, prefers empty nodes. MostAllocated prefers
                      full ones.
                    type: string
                    enum:
                    - LeastAllocated
                    - MostAllocated
                  resources:
                    description: The resources that the strategy looks at, each with a weight from 1 to
                      100. If absent, cpu and memory with weight 1.
                    type: object
                    additionalProperties:
                      type: integer
                      maximum: 100
                      minimum: 1
                    maxProperties: 32
                    minProperties: 1
                  weights:
                    description: How much each score counts, from 0 (off) to 100.
                    type: object
                    properties:
                      TaintToleration:
                        description: Avoids PreferNoSchedule taints. 3 if absent.
                        type: integer
                        maximum: 100
                        minimum: 0
                      NodeAffinity:
                        description: Follows preferred node affinity and preferredNodes. 2 if absent.
                        type: integer
                        maximum: 100
                        minimum: 0
                      NodeResourcesFit:
                        description: Follows the strategy. 1 if absent.
                        type: integer
                        maximum: 100
                        minimum: 0
                      NodeResourcesBalancedAllocation:
                        description: Keeps a node's CPU and memory equally full. 1 if absent.
                        type: integer
                        maximum: 100
                        minimum: 0
                      PodTopologySpread:
                        description: Follows ScheduleAnyway constraints, and spreads replicas by default.
                          2 if absent.
                        type: integer
                        maximum: 100
                        minimum: 0
                      InterPodAffinity:
                        description: Follows preferred pod affinity and anti-affinity. 2 if absent.
                        type: integer
                        maximum: 100
                        minimum: 0
                      ImageLocality:
                        description: Prefers nodes that already have the pod's images. 1 if absent.
                        type: integer
                        maximum: 100
                        minimum: 0
                  preferredNodes:
                    description: Nodes that the pods prefer but do not need.
                    type: array
                    items:
                      description: Nodes to prefer, as if each pod had this term in its preferred node
                        affinity.
                      type: object
                      properties:
                        weight:
                          description: From 1 to 100, on the scale of the pod's own preferred terms.
                          type: integer
                          maximum: 100
                          minimum: 1
                        labelSelector:
                          description: The preferred nodes.
                          type: object
                          properties:
                            matchLabels:
                              description: Labels that must all be present with these values.
                              type: object
                              additionalProperties:
                                type: string
                                maxLength: 63
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                              maxProperties: 32
                              x-kubernetes-validations:
                              - message: keys must be label keys, such as app or example.com/tier
                                rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                            matchExpressions:
                              description: Requirements that must all hold.
                              type: array
                              items:
                                description: A requirement on one label.
                                type: object
                                properties:
                                  key:
                                    description: The label's key.
                                    type: string
                                    maxLength: 317
                                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                                  operator:
                                    description: How the label relates to the values.
                                    type: string
                                    enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                  values:
                                    description: The values for In and NotIn.
                                    type: array
                                    items:
                                      type: string
                                      maxLength: 63
                                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                                    maxItems: 256
                                required:
                                - key
                                - operator
                                x-kubernetes-validations:
                                - message: In and NotIn need values; Exists and DoesNotExist take none
                                  rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                                    > 0)
                              maxItems: 32
                      required:
                      - weight
                      - labelSelector
                    maxItems: 32
                  percentageOfNodesToScore:
                    description: Scores only this share of the cluster, taken in turn across zones from
                      the nodes that fit, and never fewer than 100 nodes. 0 picks the share by cluster
                      size. 100 if absent.
                    type: integer
                    maximum: 100
                    minimum: 0
          status:
            description: What Berth made of the spec.
            type: object
            properties:
              observedGeneration:
                description: The generation of the spec that Berth last read.
                type: integer
              conditions:
                description: Ready is True when the whole spec is in effect. If not, its message names
                  the field.
                type: array
                items:
                  description: One aspect of the object's state.
                  type: object
                  properties:
                    type:
                      description: The aspect.
                      type: string
                      maxLength: 316
                    status:
                      description: Whether it holds.
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      description: The cause in one word, for programs.
                      type: string
                      maxLength: 1024
                    message:
                      description: The cause, for people.
                      type: string
                      maxLength: 32768
                    observedGeneration:
                      description: The generation of the spec that this is about.
                      type: integer
                    lastTransitionTime:
                      description: When the status last changed.
                      type: string
                      format: date-time
                  required:
                  - type
                  - status
                maxItems: 16
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
