; Four heaters around a room, each set between 0 and 1. Two neighbours must not draw more than 1.4 together.
; The constraints form a cycle, so the circuit has width 2.
(declare-const north Real)
(declare-const east Real)
(declare-const south Real)
(declare-const west Real)

(define-fun neighbours ((a Real) (b Real)) Bool (and (<= 0 a 1) (<= (+ a b) 1.4)))
(assert (and (neighbours north east) (neighbours east south) (neighbours south west) (neighbours west north)))

(weight (+ 1 north))

(query (> north 0.5))
