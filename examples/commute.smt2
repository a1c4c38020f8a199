; A trip to work, in minutes: a walk to the stop, then a ride that rain can make longer.
(declare-const walk Real)
(declare-const ride Real)
(declare-const rain Bool)

(assert (<= 5 walk 15))
(assert (<= 10 ride (ite rain 40 25)))
(assert (<= walk ride))

(weight (* (ite rain 1 4) (- walk 5) (- 15 walk)))

(query rain)
(query (> (+ walk ride) 40))
