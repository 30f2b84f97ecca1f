"""Takes calls as the first release does, without the header that names what it understands."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc


def session(requests: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
    context.send_initial_metadata([])
    if len(list(requests)) > 1:
        context.abort(grpc.StatusCode.INTERNAL, "the client sent more than its Config")
    return iter([])


succeed = grpc.unary_unary_rpc_method_handler(lambda request, context: b"")
services = {
    "provisioner.Provisioner": {"Session": grpc.stream_stream_rpc_method_handler(session)},
    "provisionerd.admin.v1.Admin": {"ListSessions": succeed, "Unlock": succeed},
}
server = grpc.server(ThreadPoolExecutor(), [grpc.method_handlers_generic_handler(*it) for it in services.items()])
server.add_insecure_port(sys.argv[1])
server.start()
server.wait_for_termination()
