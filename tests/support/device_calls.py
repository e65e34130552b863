"""Run calls that name device regions, made without the client's transport."""

import math

import grpc
import numpy as np

from opwell._arrays import numpy_dtype, wire_dtype
from opwell._device import DeviceArray, DevicePool, find_card
from opwell._transport.piece import describe
from opwell.v1 import opwell_pb2 as pb


class DeviceCaller:
    def __init__(self, daemon, device="cuda:0"):
        self.card = find_card(device)
        self.pool = DevicePool(f"{daemon.socket}.shm", self.card)
        self._channel = grpc.insecure_channel(daemon.address)

    def info(self):
        return pb.GetInfoResponse.FromString(self._call("GetInfo", b""))

    def run(self, inputs, *steps, outputs=(), partial_results=False, space=1 << 20, block=None):
        """Returns the tensors of each output. The reply is kept in `self.reply`.

        `inputs` is a list of batches or files. With no `space`, the outputs come inline.
        """
        message = describe(steps, outputs, partial_results)
        for batch in inputs:
            self._add(message.inputs, batch)
        for out, step in zip(message.steps, steps, strict=True):
            for name, value in step.args.items():
                self._add(out.args[name].tensors, value)
        if space:
            block = block or self.pool.allocate(space, math.inf)
            place = pb.Slice(region=block.region.handle, offset=block.offset, size=block.length)
            message.output_space.CopyFrom(place)
        self.reply = pb.RunResponse.FromString(self._call("Run", message.SerializeToString()))
        return [[_array(x, block) for x in output.tensors] for output in self.reply.outputs]

    def apply(self, batch, *steps, **options):
        ((result,),) = self.run([batch], *steps, **options)
        return result

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.pool.retire()
        self._channel.close()

    def _call(self, method, request):
        return self._channel.unary_unary(f"/opwell.v1.Opwell/{method}")(request, timeout=60)

    def _add(self, field, batch):
        if isinstance(batch, bytes):
            batch = np.frombuffer(batch, np.uint8)[None]
        tensor = field.add(dtype=wire_dtype(batch.dtype), shape=batch.shape)
        if isinstance(batch, DeviceArray):
            region = batch.memory.region
            offset = batch.address - region.address
            tensor.slice.CopyFrom(pb.Slice(region=region.handle, offset=offset, size=batch.nbytes))
        else:
            tensor.data = batch.tobytes()


def _array(tensor, block):
    dtype = numpy_dtype(tensor.dtype)
    if tensor.HasField("slice"):
        return block.view(tensor.slice.offset - block.offset, dtype, tensor.shape)
    return np.frombuffer(tensor.data, dtype).reshape(tensor.shape)
