"""Each rank has its own data, so equal weights show that the gradients were averaged."""

import horovod.tensorflow.keras as hvd
import numpy as np
import tensorflow as tf

hvd.init()
tf.random.set_seed(hvd.rank())
points = np.random.default_rng(hvd.rank()).normal(size=(256, 4)).astype("float32")
model = tf.keras.Sequential([tf.keras.layers.Dense(8, "tanh"), tf.keras.layers.Dense(1)])
try:
    hvd.DistributedOptimizer(tf.keras.optimizers.SGD())
except TypeError:
    pass
else:
    raise SystemExit("an optimizer whose gradients are not averaged was accepted")
optimizer = hvd.DistributedOptimizer(tf.keras.optimizers.legacy.SGD(0.05))
model.compile(optimizer, "mse")
start_alike = hvd.callbacks.BroadcastGlobalVariablesCallback(0)
history = model.fit(points, points.sum(1), epochs=5, verbose=0, callbacks=[start_alike]).history

first, last = history["loss"][0], history["loss"][-1]
assert last < first / 2, history
weights = np.concatenate([each.ravel() for each in model.get_weights()])
of_all = hvd.allgather(weights[None]).numpy()
assert (of_all == weights).all()
if hvd.rank() == 0:
    print(f"loss {first:.3f} to {last:.3f}; {len(of_all)} ranks ended with equal weights")
