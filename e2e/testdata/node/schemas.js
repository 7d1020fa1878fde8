// Gives each of four topics a schema and an encoding, and publishes an event under each of two revisions.
const assert = require('node:assert');
const avro = require('avsc');
const protobuf = require('protobufjs');
const {PubSub} = require('@google-cloud/pubsub');

const pubsub = new PubSub({projectId: 'acme'});

const formats = {
  avro: {
    type: 'AVRO',
    define: more => JSON.stringify({type: 'record', name: 'Event', fields: [
      ...more.map(name => ({name, type: ['null', 'string'], default: null})),
      {name: 'id', type: 'string'},
      {name: 'user', type: ['null', 'string']},
      {name: 'ts', type: {type: 'long', logicalType: 'timestamp-millis'}},
      {name: 'n', type: 'long'},
    ]}),
    encode(definition, encoding, event) {
      const type = avro.Type.forSchema(JSON.parse(definition));
      return encoding === 'JSON' ? Buffer.from(type.toString(event)) : type.toBuffer(event);
    },
  },
  protobuf: {
    type: 'PROTOCOL_BUFFER',
    define: more => `syntax = "proto3"; message Event { string id = 1; string user = 2; int64 ts = 3; sint64 n = 4;
      ${more.map((name, i) => `string ${name} = ${i + 5};`).join(' ')} }`,
    encode(definition, encoding, event) {
      const type = protobuf.parse(definition).root.lookupType('Event');
      const message = type.fromObject(event);
      return Buffer.from(encoding === 'JSON' ? JSON.stringify(message) : type.encode(message).finish());
    },
  },
};

async function publish(name, {type, define, encode}, encoding) {
  const schema = await (await pubsub.createSchema(name, type, define([]))).getName();
  const [topic] = await pubsub.createTopic({name, schemaSettings: {schema, encoding}});
  const event = {id: 'e0', user: 'ann', ts: Date.now(), n: 0};
  await topic.publishMessage({data: encode(define([]), encoding, event)});

  const definition = define(['note']);
  await (await pubsub.getSchemaClient()).commitSchema({name: schema, schema: {name: schema, type, definition}});
  await topic.publishMessage({data: encode(definition, encoding, {...event, id: 'e1', n: -7, note: name})});
  await assert.rejects(topic.publishMessage({data: Buffer.from('neither')}), /failed schema validation/);
}

async function main() {
  for (const [name, format] of Object.entries(formats)) {
    await publish(`${name}_binary`, format, 'BINARY');
    await publish(`${name}_json`, format, 'JSON');
  }
  await pubsub.close();
}

main();
