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
    - name: Rebalance
      type: string
      jsonPath: .spec.rebalance.mode
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Effect
      type: string
      jsonPath: .status.conditions[?(@.type=="Effective")].reason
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
            description: The pods to select, and how to place, preempt and move them. Every field is optional.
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
              network:
                description: Keeps the selected pods off busy links.
                type: object
                properties:
                  maxUtilization:
                    description: The selected pods go to no node whose link is busier than this, in percent,
                      by its NodeLoad. A pod obeys this field of every policy that selects it.
                    type: integer
                    maximum: 100
                    minimum: 0
              plugins:
                description: A pod obeys the filters of every policy that selects it, and the scores of
                  the first.
                type: array
                items:
                  description: A rule from the entry-point groups berth.filters and berth.scores.
                  type: object
                  properties:
                    name:
                      description: That of its entry point. A filter and a score may share one.
                      type: string
                      maxLength: 253
                      minLength: 1
                    weight:
                      description: How much its score counts, from 0 (off) to 100. 1 if absent.
                      type: integer
                      maximum: 100
                      minimum: 0
                  required:
                  - name
                maxItems: 16
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              scoring:
                description: How to choose among the nodes that fit. As kube-scheduler does if absent.
                type: object
                properties:
                  strategy:
                    description: LeastAllocated, the default, prefers empty nodes. MostAllocated prefers
                      full ones. LeastFragmented keeps the extended resources among `resources` usable
                      for the usual pods.
                    type: string
                    enum:
                    - LeastAllocated
                    - MostAllocated
                    - LeastFragmented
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
                        description: Keeps a node's CPU and memory equally full. If absent, 1, but 0 with
                          LeastFragmented.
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
                      NetworkLoad:
                        description: Prefers nodes with spare bandwidth, by their NodeLoad. 0 if absent.
                        type: integer
                        maximum: 100
                        minimum: 0
                      NodeUsage:
                        description: Prefers nodes that use little CPU and memory, by NodeLoad or metrics.k8s.io.
                          0 if absent.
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
                x-kubernetes-validations:
                - message: LeastFragmented needs an extended resource, such as nvidia.com/gpu, in resources
                  rule: '!has(self.strategy) || self.strategy != ''LeastFragmented'' || (has(self.resources)
                    && self.resources.exists(k, k.contains(''/'')))'
              preemption:
                description: Whether the selected pods displace others, and how disruption budgets count.
                type: object
                properties:
                  enabled:
                    description: Whether the selected pods may displace pods of lower priority. The first
                      policy that sets this decides. True if none does.
                    type: boolean
                  reclaimable:
                    description: False protects the selected pods from reclaim by other Queues. Together
                      they must then fit their Queue's guarantee. The first policy that sets this decides.
                      True if none does.
                    type: boolean
                  disruptionBudgets:
                    description: BestEffort, the default, breaks a PodDisruptionBudget if there is no
                      other way, as kube-scheduler does. Strict never does. It holds if any policy of
                      the preemptor or of the victim says so.
                    type: string
                    enum:
                    - BestEffort
                    - Strict
              gangs:
                description: Makes gangs of the selected Jobs, limits their reservations, and asks for
                  their nodes.
                type: object
                properties:
                  automatic:
                    description: Whether each selected Job that runs more than one pod at once is a gang.
                      The first policy that sets this decides. False if none does.
                    type: boolean
                  minReserveAfterSeconds:
                    description: A floor under a PodGroup's reserveAfterSeconds. The highest of any policy
                      holds. 0 if absent.
                    type: integer
                    maximum: 2147483647
                    minimum: 0
                  reservationTimeoutSeconds:
                    description: A reservation that gains no room for this long lapses, and its gang rests
                      for as long. 0 means never. The first policy that sets this decides. 3600 if none
                      does.
                    type: integer
                    maximum: 2147483647
                    minimum: 0
                  provisioning:
                    description: Asks the autoscaler for all of a gang's nodes at once, by a ProvisioningRequest.
                      The first policy that sets this decides.
                    type: object
                    properties:
                      className:
                        description: The request's provisioningClassName, such as best-effort-atomic-scale-up.autoscaling.x-k8s.io.
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      parameters:
                        description: The request's parameters, which its class defines.
                        type: object
                        additionalProperties:
                          type: string
                          maxLength: 255
                        maxProperties: 100
                    required:
                    - className
              rebalance:
                description: Moves the selected pods off the nodes that this policy covers. A node follows
                  the first policy that covers it and whose mode is Active or DryRun.
                type: object
                properties:
                  mode:
                    description: Disabled if absent, which leaves the pods to other policies. DryRun lists
                      the moves in the status and evicts nothing. With Never, no policy moves the selected
                      pods.
                    type: string
                    enum:
                    - Disabled
                    - DryRun
                    - Active
                    - Never
                  windows:
                    description: Moves start only inside one of these. At any time if there are none.
                    type: array
                    items:
                      description: A time of the week in which moves may start.
                      type: object
                      properties:
                        days:
                          description: The days on which it opens. Every day if absent.
                          type: array
                          items:
                            type: string
                            enum:
                            - Mon
                            - Tue
                            - Wed
                            - Thu
                            - Fri
                            - Sat
                            - Sun
                          maxItems: 7
                          minItems: 1
                          x-kubernetes-list-type: set
                        from:
                          description: When it opens, as HH:MM. 00:00 if absent.
                          type: string
                          maxLength: 5
                          x-kubernetes-validations:
                          - message: must be a time of day as HH:MM, such as "06:00" or "22:30"
                            rule: self.matches('^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$')
                        to:
                          description: 'When it closes: on the next day, unless this is later than `from`.
                            24:00 if absent.'
                          type: string
                          maxLength: 5
                          x-kubernetes-validations:
                          - message: must be a time of day as HH:MM, such as "06:00" or "22:30"
                            rule: self.matches('^(([01][0-9]|2[0-3]):[0-5][0-9]|24:00)$')
                        timeZone:
                          description: An IANA name, such as Europe/Berlin. UTC if absent.
                          type: string
                          maxLength: 64
                          minLength: 1
                    maxItems: 16
                  intervalSeconds:
                    description: The time between cycles. 60 if absent.
                    type: integer
                    maximum: 2147483647
                    minimum: 1
                  cooldownSeconds:
                    description: How long after a move the same workload is left alone. 600 if absent.
                    type: integer
                    maximum: 2147483647
                    minimum: 0
                  overloaded:
                    description: Moves pods off nodes that are too full.
                    type: object
                    properties:
                      source:
                        description: Requests, the default, adds up what the pods ask for. Usage reads
                          NodeLoads and metrics.k8s.io.
                        type: string
                        enum:
                        - Requests
                        - Usage
                      above:
                        description: A node is overloaded if it is past any of these, in percent of its
                          allocatable. With Usage, `network` is in percent of its link.
                        type: object
                        additionalProperties:
                          type: integer
                          maximum: 100
                          minimum: 0
                        maxProperties: 16
                        minProperties: 1
                      target:
                        description: An overloaded node is drained down to these, and no move fills a
                          node past them. For a resource that is absent here, the same as above.
                        type: object
                        additionalProperties:
                          type: integer
                          maximum: 100
                          minimum: 0
                        maxProperties: 16
                        minProperties: 1
                      forSeconds:
                        description: How long a node must have been overloaded. If absent, 0 by Requests
                          and 120 by Usage.
                        type: integer
                        maximum: 2147483647
                        minimum: 0
                    required:
                    - above
                    x-kubernetes-validations:
                    - message: target must not be higher than above
                      rule: '!has(self.target) || self.target.all(k, !(k in self.above) || self.target[k]
                        <= self.above[k])'
                    - message: with source Usage, only cpu, memory and network are measured
                      rule: '!has(self.source) || self.source != ''Usage'' || ((!has(self.above) || self.above.all(k,
                        k in [''cpu'', ''memory'', ''network''])) && (!has(self.target) || self.target.all(k,
                        k in [''cpu'', ''memory'', ''network''])))'
                    - message: network is measured, so it needs source Usage
                      rule: (has(self.source) && self.source == 'Usage') || !('network' in self.above
                        || (has(self.target) && 'network' in self.target))
                  repair:
                    description: Moves pods for which these hard rules no longer hold.
                    type: array
                    items:
                      type: string
                      enum:
                      - Taints
                      - NodeAffinity
                      - PodAntiAffinity
                      - TopologySpread
                    maxItems: 4
                    x-kubernetes-list-type: set
                  ignoredTaints:
                    description: The keys of taints that `repair` leaves alone, beside those for a node's
                      conditions.
                    type: array
                    items:
                      type: string
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    maxItems: 64
                    x-kubernetes-list-type: set
                  improve:
                    description: 'Moves pods for these soft rules: replicas that share a node, ScheduleAnyway
                      spread constraints, and preferred nodes.'
                    type: array
                    items:
                      type: string
                      enum:
                      - Duplicates
                      - TopologySpread
                      - NodeAffinity
                    maxItems: 3
                    x-kubernetes-list-type: set
                  consolidate:
                    description: Empties nearly idle nodes, if all their pods fit elsewhere.
                    type: object
                    properties:
                      below:
                        description: A node is nearly idle if its requests are under all of these, in
                          percent.
                        type: object
                        additionalProperties:
                          type: integer
                          maximum: 100
                          minimum: 0
                        maxProperties: 16
                        minProperties: 1
                    required:
                    - below
                  defragment:
                    description: Gathers scattered room for a pod or gang that waits.
                    type: object
                    properties:
                      enabled:
                        description: False if absent.
                        type: boolean
                      afterSeconds:
                        description: How long the pod or gang must have waited. 60 if absent.
                        type: integer
                        maximum: 2147483647
                        minimum: 0
                  limits:
                    description: How much may move at once.
                    type: object
                    properties:
                      perCycle:
                        description: Moves in one cycle. 10 if absent.
                        type: integer
                        maximum: 100
                        minimum: 1
                      perNode:
                        description: Moves off one node in one cycle. 2 if absent.
                        type: integer
                        maximum: 100
                        minimum: 1
                      perNamespace:
                        description: Moves in one namespace in one cycle. 5 if absent.
                        type: integer
                        maximum: 100
                        minimum: 1
                      perWorkload:
                        description: Moves of one workload's pods whose replacement is not Ready yet.
                          1 if absent.
                        type: integer
                        maximum: 100
                        minimum: 1
                  alsoMove:
                    description: Lifts the protection of pods with an emptyDir or hostPath volume, or
                      of pods that run to an end.
                    type: array
                    items:
                      type: string
                      enum:
                      - LocalStorage
                      - JobPods
                    maxItems: 2
                    x-kubernetes-list-type: set
                  neverMove:
                    description: Protects pods that use a PersistentVolumeClaim, or a ResourceClaim.
                    type: array
                    items:
                      type: string
                      enum:
                      - VolumeClaims
                      - ResourceClaims
                    maxItems: 2
                    x-kubernetes-list-type: set
                  minReplicas:
                    description: The pods of a controller that has fewer than this stay. 1 if absent.
                    type: integer
                    maximum: 2147483647
                    minimum: 1
          status:
            description: What Berth made of the spec.
            type: object
            properties:
              observedGeneration:
                description: The generation of the spec that Berth last read.
                type: integer
              conditions:
                description: Ready is True when the whole spec can be used. If not, its message names
                  the field. Effective is False when the policy is shadowed, selects no pod or covers
                  no node. UsageKnown is False when rebalancing by Usage lacks figures.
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
              rebalance:
                description: What rebalancing has done, is doing and cannot do.
                type: object
                properties:
                  moves:
                    description: The last cycle's moves. In DryRun, all that it would take for the cluster
                      to settle.
                    type: array
                    items:
                      type: object
                      properties:
                        writer:
                          description: The scheduler name of the Berth that wrote this entry, unless that
                            is berth.
                          type: string
                        pod:
                          description: Its namespace and name.
                          type: string
                        from:
                          description: The node that it leaves.
                          type: string
                        to:
                          description: The node for its replacement.
                          type: string
                        reason:
                          description: Overloaded, Consolidate, Defragment, or the rule that is repaired
                            or improved.
                          type: string
                      required:
                      - pod
                      - from
                      - to
                      - reason
                    maxItems: 400
                  recent:
                    description: The last moves that have ended, the newest first.
                    type: array
                    items:
                      type: object
                      properties:
                        writer:
                          description: The scheduler name of the Berth that wrote this entry, unless that
                            is berth.
                          type: string
                        pod:
                          description: Its namespace and name.
                          type: string
                        from:
                          description: The node that it leaves.
                          type: string
                        to:
                          description: The node for its replacement.
                          type: string
                        reason:
                          description: Overloaded, Consolidate, Defragment, or the rule that is repaired
                            or improved.
                          type: string
                        detail:
                          description: The figures that caused it.
                          type: string
                        outcome:
                          description: landed, elsewhere if the replacement went to another node, expired
                            if none got a node in time, or refused if the API server did not let the pod
                            go.
                          type: string
                        landedOn:
                          description: The replacement's node, if that is not the planned one.
                          type: string
                        time:
                          description: When it ended.
                          type: string
                          format: date-time
                      required:
                      - pod
                      - from
                      - to
                      - reason
                      - detail
                      - outcome
                      - time
                    maxItems: 200
                  blocked:
                    description: The first of the problems about which the last cycle could do nothing,
                      and why.
                    type: array
                    items:
                      type: object
                      properties:
                        writer:
                          description: The scheduler name of the Berth that wrote this entry, unless that
                            is berth.
                          type: string
                        subject:
                          description: A node's name, a pod's namespace and name, or a PodGroup.
                          type: string
                        reason:
                          description: What a move would have been for.
                          type: string
                        message:
                          description: Why there was none.
                          type: string
                      required:
                      - subject
                      - reason
                      - message
                    maxItems: 128
                  inFlight:
                    description: Moves whose replacement has no node yet. Room is held for each.
                    type: array
                    items:
                      type: object
                      properties:
                        writer:
                          description: The scheduler name of the Berth that wrote this entry, unless that
                            is berth.
                          type: string
                        pod:
                          description: Its namespace and name.
                          type: string
                        from:
                          description: The node that it leaves.
                          type: string
                        to:
                          description: The node for its replacement.
                          type: string
                        reason:
                          description: Overloaded, Consolidate, Defragment, or the rule that is repaired
                            or improved.
                          type: string
                        detail:
                          description: The figures that caused it.
                          type: string
                        podUID:
                          description: That of the evicted pod.
                          type: string
                        ownerUID:
                          description: That of its controller.
                          type: string
                        shape:
                          description: A digest of its requests and host ports. A replacement with the
                            same takes this move's room before that of another.
                          type: string
                        requests:
                          description: The room that is held.
                          type: object
                          additionalProperties:
                            type: string
                          maxProperties: 64
                        priority:
                          description: A pod with a higher one may take the room.
                          type: integer
                        started:
                          description: When the move began.
                          type: string
                          format: date-time
                        expires:
                          description: When the hold ends if no replacement has come.
                          type: string
                          format: date-time
                      required:
                      - pod
                      - from
                      - to
                      - reason
                      - podUID
                      - ownerUID
                      - shape
                      - requests
                      - priority
                      - started
                      - expires
                    maxItems: 512
                  cooldowns:
                    description: Workloads that were moved lately.
                    type: array
                    items:
                      type: object
                      properties:
                        writer:
                          description: The scheduler name of the Berth that wrote this entry, unless that
                            is berth.
                          type: string
                        ownerUID:
                          description: That of the workload's top owner.
                          type: string
                        until:
                          description: When its pods may be moved again.
                          type: string
                          format: date-time
                      required:
                      - ownerUID
                      - until
                    maxItems: 2048
                  settling:
                    description: Nodes whose measured usage does not show their last move yet. None is
                      moved from or to.
                    type: array
                    items:
                      type: object
                      properties:
                        writer:
                          description: The scheduler name of the Berth that wrote this entry, unless that
                            is berth.
                          type: string
                        node:
                          description: Its name.
                          type: string
                      required:
                      - node
                    maxItems: 1024
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.berth.dev
spec:
  group: scheduling.berth.dev
  scope: Namespaced
  names:
    kind: PodGroup
    plural: podgroups
    singular: podgroup
    shortNames:
    - bpg
    categories:
    - berth
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Minimum
      type: integer
      jsonPath: .spec.minMember
    - name: Bound
      type: integer
      jsonPath: .status.bound
    - name: Running
      type: integer
      jsonPath: .status.running
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Scheduled")].reason
    - name: Standing
      type: string
      jsonPath: .status.turn.standing
    - name: Ahead
      type: integer
      jsonPath: .status.turn.ahead
    - name: Earliest start
      type: string
      jsonPath: .status.turn.earliestStart
    - name: Queue
      type: string
      jsonPath: .status.turn.queue
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Scheduled")].message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: 'A gang: pods that start together or not at all. Pods join it with the label scheduling.berth.dev/pod-group.
          Berth makes one for each workload that is a gang.'
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What the gang needs in order to start.
            type: object
            properties:
              minMember:
                description: No member is bound until this many can be, counting those of the same run
                  that are already bound or have succeeded.
                type: integer
                maximum: 2147483647
                minimum: 1
              minResources:
                description: Room that must exist before the gang starts, even if its pods do not yet
                  ask for it. It stays promised, against other gangs, until they have.
                type: object
                additionalProperties:
                  maxLength: 64
                  minimum: 0
                  pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                  x-kubernetes-int-or-string: true
                maxProperties: 32
              roles:
                description: Further minimums, which must hold together with minMember.
                type: array
                items:
                  description: A kind of member of which the gang needs a number.
                  type: object
                  properties:
                    name:
                      description: What messages call it.
                      type: string
                      maxLength: 63
                      minLength: 1
                    selector:
                      description: The members that have this role, by their labels. A member can have
                        several roles.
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
                    minMember:
                      description: How many of them must be able to start.
                      type: integer
                      maximum: 2147483647
                      minimum: 1
                  required:
                  - name
                  - selector
                  - minMember
                maxItems: 16
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              topology:
                description: Keeps the members close together.
                type: object
                properties:
                  required:
                    description: Node labels. All members share one value of each.
                    type: array
                    items:
                      type: string
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    maxItems: 8
                    x-kubernetes-list-type: set
                  preferred:
                    description: Node labels, the most important first. The members span as few values
                      as possible.
                    type: array
                    items:
                      type: string
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    maxItems: 8
                    x-kubernetes-list-type: set
              subGroups:
                description: Parts with a topology of their own. A member that several entries select
                  obeys them all.
                type: array
                items:
                  description: Parts of the gang, each of which is kept close together.
                  type: object
                  properties:
                    name:
                      description: What messages call them.
                      type: string
                      maxLength: 63
                      minLength: 1
                    selector:
                      description: The members that this is about, by their labels. All members if absent.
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
                    groupBy:
                      description: Pod labels. Each set of values is one sub-group, and a missing label
                        counts as a value. If absent, the selected members are one sub-group.
                      type: array
                      items:
                        type: string
                        maxLength: 317
                        pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      maxItems: 8
                      x-kubernetes-list-type: set
                    topology:
                      description: Keeps each sub-group's members close together. Sub-groups may share
                        a domain.
                      type: object
                      properties:
                        required:
                          description: Node labels. All members share one value of each.
                          type: array
                          items:
                            type: string
                            maxLength: 317
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          maxItems: 8
                          x-kubernetes-list-type: set
                        preferred:
                          description: Node labels, the most important first. The members span as few
                            values as possible.
                          type: array
                          items:
                            type: string
                            maxLength: 317
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          maxItems: 8
                          x-kubernetes-list-type: set
                  required:
                  - name
                maxItems: 32
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              reserveAfterSeconds:
                description: After the gang has waited this long, room that comes free is held for it.
                  300 if absent.
                type: integer
                maximum: 2147483647
                minimum: 0
              partialBindTimeoutSeconds:
                description: After the gang has been partly bound and below its minimum this long, its
                  bound members are evicted, unless the minimum was raised. 0 means never. If absent,
                  300 applies, but a gang that has been whole keeps its members unless it is a job and
                  their room is needed.
                type: integer
                maximum: 2147483647
                minimum: 0
            required:
            - minMember
          status:
            description: How far the gang has come.
            type: object
            properties:
              phase:
                description: Pending until the minimum is bound, then Scheduled, then Running once the
                  minimum runs. Succeeded or Failed when every member has finished.
                type: string
                enum:
                - Pending
                - Scheduled
                - Running
                - Succeeded
                - Failed
              members:
                description: The pods of the present run, apart from those being deleted.
                type: integer
              bound:
                description: The members that have a node and have not finished.
                type: integer
              running:
                description: The members that run.
                type: integer
              succeeded:
                description: The members of the present run that have succeeded, even if their pods are
                  gone.
                type: integer
              schedulerName:
                description: The members' schedulerName. A Berth that does not serve it leaves this status
                  alone.
                type: string
              partlyBoundSince:
                description: Since when some members are bound, but not the minimum.
                type: string
                format: date-time
              finishing:
                description: True once a member has succeeded. Such a gang is never released.
                type: boolean
              reservation:
                description: The room that is being held for the gang.
                type: object
                properties:
                  nodeCount:
                    description: On how many nodes room is held.
                    type: integer
                  nodes:
                    description: The first of those nodes, by name.
                    type: array
                    items:
                      type: string
                    maxItems: 64
                  lentUntil:
                    description: Pods whose activeDeadlineSeconds ends before this may use the room.
                    type: string
                    format: date-time
                  lastGainTime:
                    description: When the reservation began, or last gained room.
                    type: string
                    format: date-time
              turn:
                description: Its place in the line, while it waits for room or quota.
                type: object
                properties:
                  queue:
                    description: The Queue of its namespace, if it has one.
                    type: string
                  standing:
                    description: Whether it would be within a guarantee of its Queue or an ancestor, after
                      those ahead.
                    type: string
                    enum:
                    - Guaranteed
                    - Borrowing
                  ahead:
                    description: The waiting gangs and pods that go first and ask for the same devices,
                      or like it for none. Above ten, it may be off by a tenth.
                    type: integer
                  earliestStart:
                    description: When the deadlines of running pods will have freed enough. Those ahead
                      may take that room, and pods may end sooner.
                    type: string
                    format: date-time
              restsUntil:
                description: Its reservation has lapsed, and it gets no other before this time.
                type: string
                format: date-time
              run:
                description: What Berth remembers of the job that uses the group now.
                type: object
                properties:
                  controllers:
                    description: The UIDs of the controllers whose pods have been bound.
                    type: array
                    items:
                      type: string
                      maxLength: 128
                    maxItems: 64
                  cleanedUp:
                    description: The members that have succeeded, and whose pods are gone.
                    type: integer
                  cleanedUpByRole:
                    description: The same for each role.
                    type: array
                    items:
                      type: object
                      properties:
                        name:
                          description: The role.
                          type: string
                          maxLength: 63
                        count:
                          description: Its members.
                          type: integer
                      required:
                      - name
                      - count
                    maxItems: 16
                  wholeWith:
                    description: How many members were bound when the minimum was last met.
                    type: integer
                  wholeMinimum:
                    description: The sum of minMember and the roles' minimums at that time.
                    type: integer
                  resourcesTaken:
                    description: True once the members have taken all of minResources.
                    type: boolean
                  startTime:
                    description: When the gang started, which its Queue's minRunSeconds counts from.
                    type: string
                    format: date-time
              suspendedJobs:
                description: The jobs that Berth is suspending, and will resume once their pods have gone.
                type: array
                items:
                  type: object
                  properties:
                    apiVersion:
                      description: Its API group and version.
                      type: string
                    kind:
                      description: Such as Job.
                      type: string
                    name:
                      description: Its name, in the PodGroup's namespace.
                      type: string
                    uid:
                      description: A later job of the same name has another.
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - name
                  - uid
                maxItems: 256
              freshStart:
                description: The room that is held while the gang's members are replaced, so that it can
                  start whole.
                type: array
                items:
                  type: object
                  properties:
                    node:
                      description: Where it is.
                      type: string
                    requests:
                      description: What one member needs.
                      type: object
                      additionalProperties:
                        maxLength: 64
                        minimum: 0
                        pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                        x-kubernetes-int-or-string: true
                      maxProperties: 64
                    priority:
                      description: A pod with a higher one may take the room.
                      type: integer
                  required:
                  - node
                  - requests
                  - priority
                maxItems: 4096
              lateMembers:
                description: The room that is held for members that are made only once others are bound
                  or ready.
                type: array
                items:
                  type: object
                  properties:
                    node:
                      description: Where it is.
                      type: string
                    requests:
                      description: What one member needs.
                      type: object
                      additionalProperties:
                        maxLength: 64
                        minimum: 0
                        pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                        x-kubernetes-int-or-string: true
                      maxProperties: 64
                    priority:
                      description: A pod with a higher one may take the room.
                      type: integer
                  required:
                  - node
                  - requests
                  - priority
                maxItems: 4096
              vacancies:
                description: The room of lost members, which is held while a job framework makes them
                  anew.
                type: array
                items:
                  type: object
                  properties:
                    node:
                      description: Where it is.
                      type: string
                    requests:
                      description: What one member needs.
                      type: object
                      additionalProperties:
                        maxLength: 64
                        minimum: 0
                        pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                        x-kubernetes-int-or-string: true
                      maxProperties: 64
                    priority:
                      description: A pod with a higher one may take the room.
                      type: integer
                  required:
                  - node
                  - requests
                  - priority
                maxItems: 4096
              observedGeneration:
                description: The generation of the spec that Berth last read.
                type: integer
              conditions:
                description: Scheduled is True once the minimum is bound. Until then, its message says
                  what is short.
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
        required:
        - spec
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name must be at most 63 characters, since pods give it as a label's value
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeloads.scheduling.berth.dev
spec:
  group: scheduling.berth.dev
  scope: Cluster
  names:
    kind: NodeLoad
    plural: nodeloads
    singular: nodeload
    shortNames:
    - bnl
    categories:
    - berth
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources: {}
    additionalPrinterColumns:
    - name: CPU
      type: string
      jsonPath: .report.usage.cpu
    - name: Memory
      type: string
      jsonPath: .report.usage.memory
    - name: Receive
      type: integer
      jsonPath: .report.network.receiveBytesPerSecond
    - name: Transmit
      type: integer
      jsonPath: .report.network.transmitBytesPerSecond
    - name: Capacity
      type: integer
      jsonPath: .report.network.capacityBytesPerSecond
    - name: Reported
      type: date
      jsonPath: .report.time
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: The measured load of the node of the same name, from `berth agent` or another exporter.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          report:
            description: The last measurement.
            type: object
            properties:
              time:
                description: When it was measured.
                type: string
                format: date-time
              validForSeconds:
                description: It is stale after this, and then counts as missing. 180 if absent.
                type: integer
                maximum: 2147483647
                minimum: 1
              network:
                description: The node's traffic.
                type: object
                properties:
                  receiveBytesPerSecond:
                    description: Through the node's uplink.
                    type: integer
                    maximum: 9007199254740992
                    minimum: 0
                  transmitBytesPerSecond:
                    description: Through the node's uplink.
                    type: integer
                    maximum: 9007199254740992
                    minimum: 0
                  capacityBytesPerSecond:
                    description: The uplink's speed in each direction. Unknown if absent or 0.
                    type: integer
                    maximum: 9007199254740992
                    minimum: 0
              usage:
                description: The cpu and memory in use on the node.
                type: object
                additionalProperties:
                  maxLength: 64
                  minimum: 0
                  pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                  x-kubernetes-int-or-string: true
                maxProperties: 16
              pods:
                description: The pods with the most traffic, where that is known.
                type: array
                items:
                  description: One pod's traffic.
                  type: object
                  properties:
                    name:
                      description: NAMESPACE/NAME.
                      type: string
                      maxLength: 317
                    receiveBytesPerSecond:
                      description: What the pod receives.
                      type: integer
                      maximum: 9007199254740992
                      minimum: 0
                    transmitBytesPerSecond:
                      description: What the pod sends.
                      type: integer
                      maximum: 9007199254740992
                      minimum: 0
                  required:
                  - name
                maxItems: 64
            required:
            - time
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.scheduling.berth.dev
spec:
  group: scheduling.berth.dev
  scope: Cluster
  names:
    kind: Queue
    plural: queues
    singular: queue
    shortNames:
    - bq
    categories:
    - berth
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Guaranteed
      type: string
      jsonPath: .status.summary.guaranteed
    - name: Used
      type: string
      jsonPath: .status.summary.used
    - name: Borrowed
      type: string
      jsonPath: .status.summary.borrowed
    - name: Waiting
      type: string
      jsonPath: .status.summary.waiting
    - name: Share
      type: string
      jsonPath: .status.share
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Recent
      type: string
      jsonPath: .status.recentShare
    - name: Parent
      type: string
      jsonPath: .spec.parent
    - name: Kept
      type: string
      jsonPath: .status.conditions[?(@.type=="Guaranteed")].status
      priority: 1
    - name: Path
      type: string
      jsonPath: .status.path
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: A team's guarantees and limits. The labels of a namespace decide which Queue it is
          in.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Its namespaces, and what they may use.
            type: object
            properties:
              namespaceSelector:
                description: The namespaces whose pods count toward it, whichever scheduler binds them.
                  {} is all. A Queue without one is only a parent.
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
              parent:
                description: Another Queue, whose limits bind all below it together, and whose guarantees
                  cover them. A tree has five levels at most.
                type: string
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$
              precedence:
                description: Of the Queues that select a namespace, it is in the one with the highest
                  precedence, then the first by name. 0 if absent.
                type: integer
                maximum: 2147483647
                minimum: -2147483648
              quotas:
                description: Every entry that covers a node holds there.
                type: array
                items:
                  description: A guarantee and a limit on one set of nodes.
                  type: object
                  properties:
                    nodeLabels:
                      description: The nodes that this entry is about. All if absent.
                      type: object
                      additionalProperties:
                        type: string
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                      maxProperties: 32
                      x-kubernetes-validations:
                      - message: keys must be label keys, such as app or example.com/tier
                        rule: self.all(key, !format.qualifiedName().validate(key).hasValue())
                    guaranteed:
                      description: What the Queue gets whenever it asks, taken back from borrowers if
                        need be.
                      type: object
                      additionalProperties:
                        maxLength: 64
                        minimum: 0
                        pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                        x-kubernetes-int-or-string: true
                      maxProperties: 16
                      x-kubernetes-validations:
                      - message: each key must be cpu, memory, ephemeral-storage, pods, hugepages-SIZE
                          or a name with a domain, such as nvidia.com/gpu
                        rule: self.all(k, k in ['cpu', 'memory', 'ephemeral-storage', 'pods'] || k.startsWith('hugepages-')
                          || (k.contains('/') && !format.qualifiedName().validate(k).hasValue()))
                    limit:
                      description: The most that it may use, however much is idle. Lowering this evicts
                        nothing.
                      type: object
                      additionalProperties:
                        maxLength: 64
                        minimum: 0
                        pattern: ^\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+|[KMGTPE]i|[numkMGTPE])?$
                        x-kubernetes-int-or-string: true
                      maxProperties: 16
                      x-kubernetes-validations:
                      - message: each key must be cpu, memory, ephemeral-storage, pods, hugepages-SIZE
                          or a name with a domain, such as nvidia.com/gpu
                        rule: self.all(k, k in ['cpu', 'memory', 'ephemeral-storage', 'pods'] || k.startsWith('hugepages-')
                          || (k.contains('/') && !format.qualifiedName().validate(k).hasValue()))
                  x-kubernetes-validations:
                  - message: a guarantee must not be above its limit
                    rule: '!has(self.guaranteed) || !has(self.limit) || self.guaranteed.all(k, !(k in
                      self.limit) || [self.guaranteed[k]].all(g, [self.limit[k]].all(l, (type(g) == string
                      ? quantity(g) : quantity(''0'').add(int(g))).compareTo((type(l) == string ? quantity(l)
                      : quantity(''0'').add(int(l)))) <= 0)))'
                maxItems: 16
              weight:
                description: Its part, among its siblings, of what nobody is guaranteed. 1 if absent.
                type: integer
                maximum: 2147483647
                minimum: 1
              reclaim:
                description: Guarantee, the default, evicts borrowers for work that fits within the guarantee.
                  FairShare also does so to even out what is borrowed. Never only waits.
                type: string
                enum:
                - Guarantee
                - FairShare
                - Never
              minRunSeconds:
                description: Its own pods are not reclaimed while they are younger than this. 0 if absent.
                type: integer
                maximum: 2147483647
                minimum: 0
              usageHalfLifeSeconds:
                description: After this long, what it has borrowed counts half as much against its turn.
                  0 remembers nothing. If absent, the parent's, or else a week.
                type: integer
                maximum: 2147483647
                minimum: 0
          status:
            description: What they use, borrow and wait for.
            type: object
            properties:
              observedGeneration:
                description: The generation of the spec that Berth last read.
                type: integer
              quotas:
                description: In the order of the spec. A parent's figures include all below it.
                type: array
                items:
                  description: The figures for one entry of spec.quotas.
                  type: object
                  properties:
                    guaranteed:
                      description: What the spec guarantees.
                      type: object
                      additionalProperties:
                        type: string
                      maxProperties: 32
                    used:
                      description: What bound and terminating pods take, and what is held or promised
                        for pods to come.
                      type: object
                      additionalProperties:
                        type: string
                      maxProperties: 32
                    borrowed:
                      description: The part of that above the guarantee.
                      type: object
                      additionalProperties:
                        type: string
                      maxProperties: 32
                    waiting:
                      description: What the pending pods ask for that could run on these nodes.
                      type: object
                      additionalProperties:
                        type: string
                      maxProperties: 32
                maxItems: 16
              share:
                description: The largest part of any resource that it borrows, divided by its weight.
                type: string
              recentShare:
                description: Its share, averaged over time by usageHalfLifeSeconds, as of accountedUntil.
                type: string
              ownRecentShare:
                description: The same for a parent's own pods, which take turns with its children.
                type: string
              usage:
                description: The last 13 months, the latest last. A parent's hours include all below it.
                type: array
                items:
                  type: object
                  properties:
                    month:
                      description: Such as 2026-12, in UTC.
                      type: string
                      pattern: ^[0-9]{4}-[0-9]{2}$
                    hours:
                      description: What bound pods have requested, in hours of a device, a core or a GiB.
                      type: object
                      additionalProperties:
                        type: string
                      maxProperties: 256
                  required:
                  - month
                maxItems: 13
              accountedUntil:
                description: The time up to which usage is counted. An idle Queue's status is not written.
                type: string
                format: date-time
              path:
                description: Its ancestors' names and its own, such as research/vision, to sort a tree
                  by.
                type: string
              summary:
                description: The same figures as text, for kubectl's columns.
                type: object
                properties:
                  guaranteed:
                    description: Of all entries.
                    type: string
                  used:
                    description: Of all entries.
                    type: string
                  borrowed:
                    description: Of all entries.
                    type: string
                  waiting:
                    description: Of all entries.
                    type: string
              conditions:
                description: Ready is True when the spec is in effect. Guaranteed is False when a parent
                  or the usable nodes cannot keep all guarantees, or namespaces without a Queue keep this
                  one unmet.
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
        required:
        - spec
